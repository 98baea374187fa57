// Package e2e_test runs the production binary in the sandbox. The specs share one
// cluster and run one at a time, each with a namespace and a NodePool of its own.
package e2e_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/kubelet"
)

const (
	root = "../.."
	// patience bounds each wait. A passing run never comes near it.
	patience = time.Minute
	// quiet is long enough for the controller to batch, plan and launch again.
	quiet = 1500 * time.Millisecond
	// newImageVersion is published before the controller starts, so that only a
	// class that is pinned to the older release can drift.
	newImageVersion = "v20251217"
)

var (
	box        *sandbox.Sandbox
	controller *sandbox.Controller
	// built is the path of the binary under test.
	built  string
	failed bool
)

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	EnforceDefaultTimeoutsWhenUsingContexts()
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	logf.SetLogger(logr.Discard())
	RunSpecs(t, "End to end", Label("server"))
}

var _ = BeforeSuite(func(ctx context.Context) {
	failed = true
	dir, err := os.MkdirTemp("", "stowage-e2e-")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		if failed {
			fmt.Println("The sandbox's logs are in", dir)
			return
		}
		Expect(os.RemoveAll(dir)).To(Succeed())
	})

	built = binary(ctx)
	box, err = sandbox.Start(ctx, sandbox.Options{
		Dir:    dir,
		Binary: built,
		Chart:  filepath.Join(root, "charts/stowage"),
		ChartValues: []string{
			"settings.batchIdleDuration=500ms", "settings.evictionCost=0s", "deschedulerPolicy.evictionFailureEventNotification=true",
			"settings.featureGates.staticCapacity=true", "settings.featureGates.nodeOverlay=true", "settings.featureGates.capacityBuffer=true",
		},
		NodeRole: "sandbox-node",
		// Any three instances in a row become ready two seconds apart.
		BootTimes: []time.Duration{time.Second, 3 * time.Second, 5 * time.Second},
		PodTimes:  kubelet.PodTimes{ReadyAfter: time.Second, StopsAfter: time.Second},
	})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(box.Stop)
	box.Cloud.PublishAL2023(newImageVersion)

	class, err := sandbox.Load(filepath.Join(root, "examples/nodeclass.yaml"))
	Expect(err).NotTo(HaveOccurred())
	Expect(box.Apply(ctx, class...)).To(Succeed())
	startController(ctx)
	failed = false
})

var _ = AfterEach(func() {
	Expect(box.Cloud.Refusals()).To(BeEmpty(), "the controller made calls that deploy/cloudformation.yaml does not allow")
})

var _ = ReportAfterEach(func(report SpecReport) { failed = failed || report.Failed() })

var _ = AfterSuite(func(ctx context.Context) {
	if failed {
		return
	}
	failed = true
	By("seeing every instance end, now that the specs have deleted their pools")
	Eventually(ctx, box.Observe).Should(HaveField("Machines", BeEmpty()))

	By("finding no call that the IAM policy or the chart's RBAC refused")
	Expect(box.Cloud.Refusals()).To(BeEmpty())
	logs, err := filepath.Glob(filepath.Join(box.Dir(), "stowage-*.log"))
	Expect(err).NotTo(HaveOccurred())
	Expect(logs).NotTo(BeEmpty())
	for _, path := range logs {
		log, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		Expect(string(log)).NotTo(MatchRegexp(`forbidden: User`), path)
	}
	failed = false
})

// binary returns $STOWAGE_BINARY, or else builds one.
func binary(ctx context.Context) string {
	if path := os.Getenv("STOWAGE_BINARY"); path != "" {
		return path
	}
	path := filepath.Join(GinkgoT().TempDir(), "stowage")
	output, err := exec.CommandContext(ctx, "go", "build", "-o", path, root+"/cmd/stowage").CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return path
}

func startController(ctx context.Context, env ...string) {
	GinkgoHelper()
	var err error
	controller, err = box.StartController(ctx, env...)
	Expect(err).NotTo(HaveOccurred())
}

func restartController(ctx context.Context, env ...string) {
	GinkgoHelper()
	controller.Stop()
	startController(ctx, env...)
}

// clearLease spares a killed leader's successor the wait for the Lease to expire.
func clearLease(ctx context.Context) {
	GinkgoHelper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "karpenter-leader-election"}}
	Expect(client.IgnoreNotFound(box.Client.Delete(ctx, lease))).To(Succeed())
}
