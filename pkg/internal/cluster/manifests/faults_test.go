package manifests_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

func requesting(cpu string) string {
	return "containers: [{name: a}, {name: b, resources: {requests: {cpu: " + cpu + "}}}]"
}

// laughs is a short document whose aliases stand for 10^9 values.
func laughs(shape string) string {
	text := "a0: &a0 {k: v}\n"
	for i := range 9 {
		text += fmt.Sprintf("a%d: &a%[1]d "+shape+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text
}

var _ = DescribeTable("errors",
	func(text, message string) {
		_, err := tryRead(text)
		Expect(err).To(MatchError(ContainSubstring(message)))
	},
	Entry("name the file, line, document, object, field and fix", blockA+"---\n# b\n"+pod("b, namespace: shop", requesting("2 cores")),
		`standard input:18: document 2: Pod "shop/b": spec.containers[1].resources.requests.cpu is "2 cores", but must be a quantity such as 500m, 2 or 4Gi`),
	Entry("name a list's item", "["+pod("a", oneContainer)+","+pod("b", "")+"]", `document 1, item 2: Pod "default/b": spec.containers is missing`),
	Entry("count lines from the top of the file", blockA+"---\na: 1\nb: c: d", "invalid YAML or JSON near line 18"),
	Entry("for tabs", "a:\n\tb: 1", "indent with spaces"),
	Entry("for no-break spaces", "a:\u00a01\nb: 2", "no-break spaces"),
	Entry("for a Markdown fence", "```yaml\na: 1\n```", "Markdown fence"),
	Entry("for a comment in JSON", "{\n// note\n\"a\": 1}", "comments start with #"),
	Entry("for a template", "kind: Pod\nmetadata: {{ .Values.a }}", "render it first"),
	Entry("for JSON that is cut short", jsonA[:60], "invalid YAML or JSON"),
	Entry("for no input", "# nothing", "the input is empty"),
	Entry("for prose", "hello there", `"hello there" is not a Kubernetes object`),
	Entry("for UTF-16 without a mark", utf16(unicode.LittleEndian, unicode.IgnoreBOM), "standard input: this is not text; save it as UTF-8"),
	Entry("for a binary file", "PK\x03\x04\x00\x00", "not text"),
	Entry("for block objects without a marker between them", blockA+blockB, `put a line "---" between objects`),
	Entry("for an object that a skipped kind would hide", blockA+"apiVersion: v1\nkind: Service\n", `put a line "---" between objects`),
	Entry("for flow objects without a marker between them", pod("a", oneContainer)+"\n"+pod("b", oneContainer), `put a line "---" between objects`),
	Entry("for items that are no list", "{kind: List, items: 1}", "items must be a list"),
	Entry("for a number as a label", pod("a, labels: {version: 1}", oneContainer), "metadata.labels.version is 1, but must be text; put it in quotes"),
	Entry("for text as a number", app("Deployment", "a", "replicas: '3'", oneContainer), `spec.replicas is "3", but must be a whole number`),
	Entry("for a mapping as a list", pod("a", "containers: {name: a}"), "must be a list"),
	Entry("for a bad time", pod("a, creationTimestamp: today", oneContainer), "must be a time such as"),
	Entry("for a missing name", pod("''", oneContainer), "metadata.name is missing"),
	Entry("with the misspelling behind them", pod("a", "container: [{name: a}]"), `did you mean "containers"?`),
	Entry("for a negative request", pod("a", requesting("-1")), "spec.containers[1].resources.requests.cpu is negative"),
	Entry("for negative replicas", app("StatefulSet", "a", "replicas: -1", oneContainer), "spec.replicas is negative"),
	Entry("for a wrong effect", pod("a", oneContainer+", tolerations: [{effect: Noschedule}]"), `tolerations[0].effect is "Noschedule", but must be one of NoSchedule,`),
	Entry("for a spread without its action", app("DaemonSet", "a", "", oneContainer+", topologySpreadConstraints: [{maxSkew: 1, topologyKey: a}]"),
		"spec.template.spec.topologySpreadConstraints[0].whenUnsatisfiable"),
	Entry("for a wrong node operator", pod("a", oneContainer+`, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		{nodeSelectorTerms: [{matchExpressions: [{key: a, operator: in}]}]}}}`), `nodeSelectorTerms[0].matchExpressions[0].operator is "in"`),
	Entry("for anti-affinity without a key", pod("a", oneContainer+", affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}"),
		"podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey is missing"),
	Entry("for a bad budget", object("policy/v1", "PodDisruptionBudget", "a", "spec: {minAvailable: half}"), "such as 25%"),
	Entry("for two objects of one name", pod("a", oneContainer)+"\n---\n"+pod("a, namespace: default", requesting("1")),
		`document 2: Pod "default/a": differs from the object of the same name at standard input:1: document 1`),
	Entry("are capped in number", strings.Repeat("a\n---\n", 25), "document 20: \"a\" is not a Kubernetes object; an object has an apiVersion, a kind and metadata\nand 5 more faults"),

	Entry("for deep YAML", "a: "+strings.Repeat("[", 101)+strings.Repeat("]", 101), "nested more than 100 deep"),
	Entry("for deep JSON", strings.Repeat("[", 20_000), "max depth"),
	Entry("for lists within lists", "[[[[[]]]]]", "lists of objects are nested"),
	Entry("for an alias that contains itself", "a: &a [*a]", "contains itself"),
	Entry("for a merge that contains itself", "a: &a {<<: *a}", "contains itself"),
	Entry("for aliases that multiply", laughs("[%s]"), "aliases add more than 64 MiB"),
	Entry("for merges that multiply", laughs("{<<: [%s]}"), "aliases add more than 64 MiB"),
	Entry("for many aliases of long text", "a: &a "+strings.Repeat("a", 1<<20)+"\nb: ["+strings.Repeat("*a,", 65)+"]", "aliases add more than 64 MiB"),
	Entry("for a huge document", "a: "+strings.Repeat("a", strict.MaxYAMLBytes), "larger than 16 MiB"),
	Entry("for a huge object", pod("a, annotations: {a: "+strings.Repeat("a", strict.MaxObjectBytes)+"}", oneContainer), "larger than 3 MiB"),
	Entry("for a huge name", pod(strings.Repeat("a", 254), oneContainer), "metadata.name is longer than 253"),
	Entry("for a huge exponent", pod("a", requesting("'1e999999999'")), "must be a quantity"),
	Entry("for a tiny exponent", pod("a", requesting("'1E-999999999'")), "must be a quantity"),
	Entry("for too many replicas in all", app("Job", "a", "", oneContainer)+"\n---\n"+app("Deployment", "b", "replicas: 500000", oneContainer),
		`Deployment "default/b": the workloads expand to 500001 pods, and the limit is 500000; lower spec.replicas`),
	Entry("for too many volumes", app("StatefulSet", "a", "replicas: 400000, volumeClaimTemplates: [{}, {}, {}]", oneContainer), "1200000 volumes"),
)

var _ = DescribeTable("warnings",
	func(text string, warnings ...string) {
		Expect(read(text).Warnings).To(HaveExactElements(warnings))
	},
	Entry("for a misspelt field", app("Deployment", "a", "", oneContainer+", nodeSelecter: {a: b}"),
		`standard input:1: document 1: Deployment "default/a": the unknown field "spec.template.spec.nodeSelecter" is ignored; did you mean "nodeSelector"?`),
	Entry("for a field in the wrong case", pod("a", "containers: [{name: a, Resources: {}}]"),
		`standard input:1: document 1: Pod "default/a": the unknown field "spec.containers[0].Resources" is ignored; did you mean "resources"?`),
	Entry("once for many objects", pod("a", oneContainer+", cpu: 1")+"\n---\n"+pod("b", oneContainer+", cpu: 1"),
		`standard input:1: document 1: Pod "default/a" and 1 more: the unknown field "spec.cpu" is ignored; check its spelling and indentation`),
	Entry("for a field of a class", object("karpenter.k8s.aws/v1", "EC2NodeClass", "a", "spec: {kubelet: {maxPod: 1}}"),
		`standard input:1: document 1: EC2NodeClass "a": the unknown field "spec.kubelet.maxPod" is ignored; did you mean "maxPods"?`),
	Entry("for a repeated field", pod("a", oneContainer+", hostPID: true, hostPID: false"),
		`standard input:1: document 1: Pod "default/a": the field "spec.hostPID" appears twice; keep one`),
	Entry("for a repeated object", blockA+"---\n"+jsonA,
		`standard input:17: document 2: Pod "default/a": repeats an earlier object exactly, and counts once`),
	Entry("for a misspelt kind", object("apps/v1", "Deploymnet", "a", ""),
		`standard input:1: document 1: Deploymnet "a": skipped, because apiVersion "apps/v1" with this kind is unknown; did you mean apiVersion "apps/v1" with kind "Deployment"?`),
	Entry("for another version", object("batch/v2", "Job", "a", ""),
		`standard input:1: document 1: Job "a": skipped, because apiVersion "batch/v2" with this kind is unknown; did you mean apiVersion "batch/v1" with kind "Job"?`),
	Entry("for a Karpenter kind that is not read", object("karpenter.sh/v1alpha5", "Provisioner", "a", ""),
		`standard input:1: document 1: Provisioner "a": skipped, because this kind of "karpenter.sh/v1alpha5" is not supported`),
	Entry("for a document without a kind", "replicaCount: 1", "standard input:1: document 1: skipped, because it has no kind"),
	Entry("not for a newer cluster's status", withStatus(pod("a", oneContainer), "future: 1")),
	Entry("not for a hash that looks like an exponent", pod("a, labels: {commit: '12e45678'}", requesting("1e1"))),
	Entry("not for an empty List", "{apiVersion: v1, kind: List, items: []}"),
)
