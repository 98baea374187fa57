// Package crds_test checks the generated CRDs on a real API server.
package crds_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/stowage-sh/stowage/apis/aws/v1"
	karpv1 "github.com/stowage-sh/stowage/apis/karpenter/v1"
)

var (
	config *rest.Config
	kube   client.Client
)

func TestCRDs(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "CRDs", Label("server"))
}

var _ = BeforeSuite(func() {
	env := &envtest.Environment{CRDDirectoryPaths: []string{"../../charts/stowage/crds"}, ErrorIfCRDPathMissing: true}
	DeferCleanup(env.Stop)
	var err error
	config, err = env.Start()
	Expect(err).NotTo(HaveOccurred())

	scheme := runtime.NewScheme()
	Expect(karpv1.AddToScheme(scheme)).To(Succeed())
	Expect(awsv1.AddToScheme(scheme)).To(Succeed())
	kube, err = client.New(config, client.Options{Scheme: scheme, FieldValidation: "Strict"})
	Expect(err).NotTo(HaveOccurred())
})

// kind is the least valid object of a kind, and the path within it at which a
// test writes its own fields.
type kind struct {
	manifest string
	path     []string
}

const (
	nodeSpec     = `{nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}, requirements: []}`
	poolManifest = `{apiVersion: karpenter.sh/v1, kind: NodePool, spec: {template: {spec: ` + nodeSpec + `}}}`
)

var (
	pool         = kind{poolManifest, []string{"spec"}}
	poolTemplate = kind{poolManifest, []string{"spec", "template", "spec"}}
	claim        = kind{`{apiVersion: karpenter.sh/v1, kind: NodeClaim, spec: ` + nodeSpec + `}`, []string{"spec"}}
	class        = kind{`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, spec: {role: node,
		amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]}}`,
		[]string{"spec"}}
)

// at returns the kind with its path extended.
func (k kind) at(path ...string) kind {
	return kind{k.manifest, append(k.path[:len(k.path):len(k.path)], path...)}
}

// with returns an object of the kind with the given fields set.
func (k kind) with(fields string) *unstructured.Unstructured {
	GinkgoHelper()
	object := &unstructured.Unstructured{Object: parse(k.manifest)}
	object.SetGenerateName("test-")
	k.set(object, fields)
	return object
}

// set writes fields, given as the inside of a YAML flow mapping. The API server
// drops those that are null.
func (k kind) set(object *unstructured.Unstructured, fields string) {
	GinkgoHelper()
	for name, value := range parse("{" + fields + "}") {
		Expect(unstructured.SetNestedField(object.Object, value, k.at(name).path...)).To(Succeed())
	}
}

func (k kind) create(ctx context.Context, fields string) *unstructured.Unstructured {
	GinkgoHelper()
	object := k.with(fields)
	Expect(kube.Create(ctx, object)).To(Succeed())
	return object
}

// expectRule is the body of a table whose entries each hold fields that keep a
// rule, fields that break it, and a part of the refusal.
func (k kind) expectRule(ctx SpecContext, accepted, refused, message string) {
	Expect(kube.Create(ctx, k.with(accepted), client.DryRunAll)).To(Succeed())
	expectInvalid(kube.Create(ctx, k.with(refused), client.DryRunAll), message)
}

func expectInvalid(err error, message string) {
	GinkgoHelper()
	Expect(err).To(MatchError(apierrors.IsInvalid, "IsInvalid"))
	Expect(err).To(MatchError(ContainSubstring(message)))
}

func parse(text string) map[string]any {
	GinkgoHelper()
	var object map[string]any
	Expect(yaml.Unmarshal([]byte(text), &object)).To(Succeed())
	return object
}

// series joins count copies of item with commas, each with # replaced by its index.
func series(count int, item string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i))
	}
	return strings.Join(items, ", ")
}

// rule is an entry for expectRule whose two sets of fields differ only in what
// replaces the $ in fields.
func rule(fields, accepted, refused, message string) TableEntry {
	const longest = 100
	broken := strings.ReplaceAll(fields, "$", refused)
	return Entry(broken[:min(len(broken), longest)], Offset(1), strings.ReplaceAll(fields, "$", accepted), broken, message)
}
