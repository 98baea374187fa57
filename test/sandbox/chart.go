package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
	"github.com/stowage-sh/stowage/test/sandbox/process"
)

// Namespace is where the chart is installed.
const Namespace = metav1.NamespaceSystem

// release is the rendered chart. Its Deployment is not installed: a child process
// takes its place.
type release struct {
	objects []*unstructured.Unstructured
	pod     corev1.PodSpec
}

func renderChart(ctx context.Context, options Options) (*release, error) {
	helm, err := process.Find("helm")
	if err != nil {
		return nil, err
	}
	args := []string{"template", "stowage", options.Chart, "--include-crds", "--namespace", Namespace,
		"--set-string", "settings.clusterName=" + options.ClusterName}
	for _, value := range options.ChartValues {
		args = append(args, "--set", value)
	}
	command := exec.CommandContext(ctx, helm, args...)
	command.Env = []string{"HOME=" + options.Dir}
	manifests, err := output(command)
	if err != nil {
		return nil, fmt.Errorf("rendering the chart %s: %w", options.Chart, err)
	}
	objects, err := Decode(bytes.NewReader(manifests))
	if err != nil {
		return nil, fmt.Errorf("reading the rendered chart: %w", err)
	}

	r := &release{}
	for _, object := range objects {
		if object.GetKind() != "Deployment" {
			r.objects = append(r.objects, object)
			continue
		}
		var deployment appsv1.Deployment
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err != nil {
			return nil, fmt.Errorf("reading the chart's Deployment: %w", err)
		}
		r.pod = deployment.Spec.Template.Spec
	}
	if len(r.pod.Containers) == 0 {
		return nil, fmt.Errorf("the chart %s has no Deployment", options.Chart)
	}
	return r, nil
}

// output runs a command, and adds its standard error to a failure.
func output(command *exec.Cmd) ([]byte, error) {
	stdout, err := command.Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(exit.Stderr))
	}
	return stdout, err
}

// UseRelease applies another version's chart with the same values, its CRDs included.
// Controllers that start afterwards run that version's binary.
func (s *Sandbox) UseRelease(ctx context.Context, binary, chart string) (err error) {
	s.options.Binary, s.options.Chart = binary, chart
	if s.release, err = renderChart(ctx, s.options); err != nil {
		return err
	}
	return s.installChart(ctx)
}

func (s *Sandbox) installChart(ctx context.Context) error {
	if err := s.Apply(ctx, s.release.objects...); err != nil {
		return err
	}
	for _, list := range []client.ObjectList{&karpv1.NodePoolList{}, &karpv1.NodeClaimList{}, &awsv1.EC2NodeClassList{}} {
		var listErr error
		if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			listErr = s.Client.List(ctx, list)
			return listErr == nil, nil
		}); err != nil {
			return errors.Join(err, listErr)
		}
	}
	return nil
}
