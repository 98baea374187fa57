package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	"github.com/stowage-sh/stowage/pkg/plan"
	"github.com/stowage-sh/stowage/test/sandbox/fakeaws"
)

const (
	classTimeout = 5 * time.Minute
	// exitUnschedulable is the status of `stowage plan` when some pod has no place.
	exitUnschedulable = 2
)

// Plan runs `stowage plan` on a workload that has been applied, as for an empty
// cluster. The built-in catalog is the one that the simulated AWS sells from.
// Each class is given as the running controller has resolved it, which limits the
// plan to the same zones.
func (s *Sandbox) Plan(ctx context.Context, workload []*unstructured.Unstructured) (*plan.Plan, error) {
	var input bytes.Buffer
	for _, object := range workload {
		var document any = object
		if object.GetKind() == "EC2NodeClass" {
			class, err := s.resolvedClass(ctx, object.GetName())
			if err != nil {
				return nil, err
			}
			class.SetGroupVersionKind(object.GroupVersionKind())
			document = class
		}
		input.WriteString("---\n")
		if err := json.NewEncoder(&input).Encode(document); err != nil {
			return nil, err
		}
	}
	command := exec.CommandContext(ctx, s.options.Binary, "plan", "-f", "-", "--region", fakeaws.Region, "-o", "json")
	command.Stdin, command.Env = &input, []string{"HOME=" + s.options.Dir}
	stdout, err := output(command)
	if err != nil && command.ProcessState.ExitCode() != exitUnschedulable {
		return nil, fmt.Errorf("stowage plan: %w", err)
	}
	result := &plan.Plan{}
	if decodeErr := json.Unmarshal(stdout, result); decodeErr != nil {
		return nil, fmt.Errorf("reading the output of stowage plan: %w", errors.Join(decodeErr, err))
	}
	return result, nil
}

func (s *Sandbox) resolvedClass(ctx context.Context, name string) (*awsv1.EC2NodeClass, error) {
	class := &awsv1.EC2NodeClass{}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, classTimeout, true, func(ctx context.Context) (bool, error) {
		if err := errors.Join(s.Err(), s.Client.Get(ctx, client.ObjectKey{Name: name}, class)); err != nil {
			return false, err
		}
		if subnets := meta.FindStatusCondition(class.Status.Conditions, "SubnetsReady"); subnets != nil && subnets.Status == "False" {
			return false, fmt.Errorf("it selects no subnet; the sandbox's are tagged %s=%s, after the cluster's name", fakeaws.DiscoveryTag, s.options.ClusterName)
		}
		return meta.IsStatusConditionTrue(class.Status.Conditions, "Ready"), nil
	})
	if err == nil {
		return class, nil
	}
	errs := []error{fmt.Errorf("the EC2NodeClass %q is not ready: %w", name, err)}
	for _, condition := range class.Status.Conditions {
		if condition.Status == "False" {
			errs = append(errs, fmt.Errorf("%s: %s", condition.Type, condition.Message))
		}
	}
	return nil, errors.Join(errs...)
}
