package fidelity_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stowage-sh/stowage/pkg/internal/kube"
	"github.com/stowage-sh/stowage/pkg/internal/model"
)

// refusal is the extender's reason, which kube-scheduler repeats in a pod's condition.
const refusal = "passed every filter"

// extender records the nodes that pass kube-scheduler's filters and then refuses
// them all, so that no probe changes the cluster for the next.
type extender struct {
	sync.Mutex
	accepted map[string][]string
}

func (e *extender) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Pod       metav1.PartialObjectMetadata
		NodeNames []string
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	e.Lock()
	defer e.Unlock()
	e.accepted[request.Pod.Namespace+"/"+request.Pod.Name] = slices.Sorted(slices.Values(request.NodeNames))
	// A reply that is lost makes the pod's condition a scheduler error, which fails the run.
	_ = json.NewEncoder(w).Encode(map[string]any{
		"NodeNames":                  []string{},
		"FailedAndUnresolvableNodes": lo.SliceToMap(request.NodeNames, func(node string) (string, string) { return node, refusal }),
	})
}

// answer is what kube-scheduler made of one pod.
type answer struct {
	accepted []string
	message  string
}

// probe starts a kube-scheduler on the loaded cluster, and returns its answer for
// each pending pod.
func (s *stage) probe(ctx context.Context, cluster *model.Cluster) (map[string]answer, error) {
	if len(cluster.Nodes) == 0 {
		return nil, errors.New("kube-scheduler runs no filter without a node")
	}
	recorder := &extender{accepted: map[string][]string{}}
	server := httptest.NewServer(recorder)
	defer server.Close()

	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	// With no version, the watch would time out waiting for the cache of pods to reach a
	// revision that another kind wrote.
	changes, err := s.Watch(ctx, &corev1.PodList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}, client.MatchingFields{"spec.nodeName": ""})
	if err != nil {
		return nil, err
	}
	defer changes.Stop()
	scheduler, err := s.plane.StartScheduler(server.URL)
	if err != nil {
		return nil, err
	}
	defer scheduler.Kill()

	// A pod that passes no node never reaches the extender, so its condition is the
	// sign that it has been tried.
	answers := map[string]answer{}
	for probes := lo.CountBy(cluster.Pods, kube.Pending); len(answers) < probes; {
		change := <-changes.ResultChan()
		pod, ok := change.Object.(*corev1.Pod)
		if !ok {
			return nil, errors.Join(fmt.Errorf("kube-scheduler tried %d of %d pods before the watch ended with %v", len(answers), probes, change.Object), ctx.Err(), scheduler.Err())
		}
		condition, tried := lo.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
		if !tried {
			continue
		}
		recorder.Lock()
		found := answer{accepted: recorder.accepted[kube.PodKey(pod)], message: condition.Message}
		recorder.Unlock()
		if condition.Reason != corev1.PodReasonUnschedulable || !found.isWhole(len(cluster.Nodes)) {
			return nil, fmt.Errorf("pod %s passed %v of %d nodes, but has the condition %s: %s", pod.Name, found.accepted, len(cluster.Nodes), condition.Reason, condition.Message)
		}
		answers[kube.PodKey(pod)] = found
	}
	return answers, nil
}

// gist drops what a message says about preemption and resource claims.
func gist(message string) string {
	filters, _, _ := strings.Cut(message, ". ")
	return filters
}

// isWhole reports whether kube-scheduler's own words show that it knew every node,
// and that the extender recorded all that passed.
func (a answer) isWhole(nodes int) bool {
	if !strings.HasPrefix(a.message, fmt.Sprintf("0/%d nodes are available", nodes)) {
		return false
	}
	if len(a.accepted) == 0 {
		return !strings.Contains(a.message, refusal)
	}
	return strings.Contains(a.message, fmt.Sprintf(" %d %s", len(a.accepted), refusal))
}
