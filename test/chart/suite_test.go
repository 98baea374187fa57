// Package chart_test renders the charts with Helm, and installs them into a real
// API server. No controller runs there, so no pod is made.
package chart_test

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stowage-sh/stowage/test/sandbox"
	"github.com/stowage-sh/stowage/test/sandbox/controlplane"
	"github.com/stowage-sh/stowage/test/sandbox/process"
)

const (
	chart           = "../../charts/stowage"
	crdChart        = "../../charts/stowage-crd"
	karpenterValues = "--values=testdata/karpenter-values.yaml"
	named           = "--set=settings.clusterName=demo"
)

var (
	home    string
	cluster *controlplane.ControlPlane
	kube    client.Client
)

func TestChart(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	logf.SetLogger(logr.Discard())
	RunSpecs(t, "Chart", Label("server"))
}

var _ = BeforeSuite(func(ctx context.Context) {
	home = GinkgoT().TempDir()
	var err error
	cluster, err = controlplane.Start(ctx, home)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	kube, err = client.New(cluster.Config, client.Options{})
	Expect(err).NotTo(HaveOccurred())
}, NodeTimeout(2*time.Minute))

// run returns a program's output. It inherits no variable, and so knows only the suite's cluster.
func run(ctx context.Context, program string, args ...string) (string, error) {
	path, err := process.Find(program)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, path, args...)
	command.Env, command.Stderr = []string{"HOME=" + home, "KUBECONFIG=" + cluster.Kubeconfig}, &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", program, args[0], err, stdout, &stderr)
	}
	return string(stdout), nil
}

func must(ctx context.Context, program string, args ...string) string {
	GinkgoHelper()
	output, err := run(ctx, program, args...)
	Expect(err).NotTo(HaveOccurred())
	return output
}

// install makes a namespace with a release in it, and returns the release's notes.
func install(ctx context.Context, namespace, release, path string, args ...string) string {
	GinkgoHelper()
	notes := must(ctx, "helm", append([]string{"install", release, path, "--namespace", namespace, "--create-namespace", "--skip-crds"}, args...)...)
	DeferCleanup(func(ctx context.Context) {
		must(ctx, "helm", "uninstall", release, "--namespace", namespace, "--ignore-not-found")
	})
	return notes
}

// objects are those of a release, by "Kind/name".
type objects map[string]*unstructured.Unstructured

func render(ctx context.Context, release string, args ...string) objects {
	GinkgoHelper()
	decoded, err := sandbox.Decode(strings.NewReader(must(ctx, "helm", append([]string{"template", release, chart}, args...)...)))
	Expect(err).NotTo(HaveOccurred())
	return lo.KeyBy(decoded, func(object *unstructured.Unstructured) string { return object.GetKind() + "/" + object.GetName() })
}

// typed fails on a field that the type lacks.
func typed[T any](all objects, key string) (object T) {
	GinkgoHelper()
	Expect(lo.Keys(all)).To(ContainElement(key))
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[key].Object, &object, true)).To(Succeed())
	return object
}

func variables(deployment appsv1.Deployment) map[string]string {
	return lo.Associate(deployment.Spec.Template.Spec.Containers[0].Env, func(v corev1.EnvVar) (string, string) { return v.Name, v.Value })
}

// as returns a client with the rights of a ServiceAccount.
func as(namespace, account string) client.Client {
	GinkgoHelper()
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + namespace + ":" + account
	c, err := client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())
	return c
}

func meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}
