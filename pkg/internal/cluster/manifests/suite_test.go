package manifests_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
)

func TestManifests(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Manifests")
}

func tryRead(documents ...string) (*manifests.Input, error) {
	return manifests.Read(offline.Provider{}, []string{"-"}, strings.NewReader(strings.Join(documents, "\n---\n")))
}

func read(documents ...string) *manifests.Input {
	GinkgoHelper()
	input, err := tryRead(documents...)
	Expect(err).NotTo(HaveOccurred())
	return input
}

// object returns a document of one line. Its arguments are the insides of YAML
// flow mappings, and metadata starts with the name.
func object(apiVersion, kind, metadata, fields string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", apiVersion, kind, metadata, fields)
}

const oneContainer = "containers: [{name: main}]"

func pod(metadata, spec string) string { return object("v1", "Pod", metadata, "spec: {"+spec+"}") }

// app returns a workload whose pods have the label app=web.
func app(kind, metadata, spec, podSpec string) string {
	return object(lo.Ternary(kind == "Job", "batch/v1", "apps/v1"), kind, metadata,
		"spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {"+podSpec+"}}, "+spec+"}")
}

// withStatus adds a status to a document from object.
func withStatus(document, status string) string {
	return strings.TrimSuffix(document, "}") + ", status: {" + status + "}}"
}

func namesIn[T metav1.Object](objects []T) []string {
	return lo.Map(objects, func(object T, _ int) string { return object.GetName() })
}

func amounts(list corev1.ResourceList) string {
	var pairs []string
	for name, amount := range list {
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, &amount))
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}
