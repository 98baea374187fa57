package strict_test

import (
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

func TestStrict(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Strict")
}

var _ = Describe("Text", func() {
	const text = "name: café 😀\n"
	saved := func(as encoding.Encoding) []byte { return lo.Must(as.NewEncoder().Bytes([]byte(text))) }

	DescribeTable("decodes", func(as encoding.Encoding) { Expect(strict.Text(saved(as))).To(BeEquivalentTo(text)) },
		Entry("UTF-8", unicode.UTF8),
		Entry("UTF-8 with a mark", unicode.UTF8BOM),
		Entry("UTF-16LE with a mark", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		Entry("UTF-16BE with a mark", unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
	)
	DescribeTable("says how to save", func(data []byte) {
		Expect(strict.Text(data)).Error().To(MatchError(ContainSubstring("save it as UTF-8")))
	},
		Entry("UTF-16LE without a mark", saved(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM))),
		Entry("UTF-16BE without a mark", saved(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM))),
		Entry("UTF-32", []byte("\xff\xfe\x00\x00a\x00\x00\x00")),
		Entry("an archive", []byte("\x1f\x8b\x08\x00")),
	)
})

var _ = Describe("YAMLToJSON", func() {
	convert := func(text string) ([]byte, error) { return strict.YAMLToJSON([]byte(text), 10, new(atomic.Int64)) }

	DescribeTable("writes", func(text, want string) { Expect(convert(text)).To(BeEquivalentTo(want)) },
		Entry("nothing as null", "# comment", `null`),
		Entry("scalars by their type", `[1, 0x10, 1.5, ~, "1", .inf, 2026-01-15, "a\"\n"]`, `[1,16,1.5,null,"1",".inf","2026-01-15","a\"\n"]`),
		Entry("the booleans of YAML 1.1, unless quoted or keys", `{on: yes, b: "yes"}`, `{"on":true,"b":"yes"}`),
		Entry("a repeated key twice", `{a: 1, a: 2}`, `{"a":1,"a":2}`),
		Entry("own keys before merged ones", `[&x {a: 1, b: 1}, {<<: [*x, {b: 3, c: 3}], a: 2}]`, `[{"a":1,"b":1},{"a":2,"b":1,"c":3}]`),
	)
	DescribeTable("refuses", func(text, message string) {
		Expect(convert(text)).Error().To(MatchError(ContainSubstring(message)))
	},
		Entry("bad syntax, by the line of the file", "a: 1\nb: c: d", "near line 11"),
		Entry("a merge of a scalar", "<<: 1", "needs a mapping"),
		Entry("deep nesting", strings.Repeat("[", 102)+strings.Repeat("]", 102), "nested more than 100"),
	)
	It("counts aliases over all the documents of an input", func() {
		var used atomic.Int64
		text := []byte("[&a text, *a]")
		Expect(strict.YAMLToJSON(text, 1, &used)).Error().NotTo(HaveOccurred())
		used.Store(64<<20 - used.Load() + 1)
		Expect(strict.YAMLToJSON(text, 1, &used)).Error().To(MatchError(ContainSubstring("aliases add more than 64 MiB")))
	})
})

var _ = Describe("Decode", func() {
	It("fills the object, and lists unknown and repeated fields outside the status", func() {
		var pod corev1.Pod
		Expect(strict.Decode([]byte(`{"spec": {"node_name": "a", "hostPID": false, "hostPID": true}, "status": {"future": 1}}`), &pod, "")).To(Equal([]strict.Stray{
			{Path: "spec.node_name", Advice: `did you mean "nodeName"?`}, {Path: "spec.hostPID"},
		}))
		Expect(pod.Spec.HostPID).To(BeTrue())
	})
	DescribeTable("names the value at fault", func(text, message string) {
		Expect(strict.Decode([]byte(text), new(corev1.PodSpec), "spec")).Error().To(MatchError(message))
	},
		Entry(nil, `{"containers": [{}, {"name": 1}]}`, "spec.containers[1].name is 1, but must be text; put it in quotes"),
		Entry(nil, `{"hostPID": "true"}`, `spec.hostPID is "true", but must be true or false, without quotes`),
		Entry(nil, `{"priority": 3000000000}`, "spec.priority is 3000000000, but must be a whole number of at most 32 bits, without quotes"),
		Entry(nil, `{"overhead": {"cpu": "1e9999"}}`, `spec.overhead.cpu is "1e9999", but must be a quantity such as 500m, 2 or 4Gi`),
	)
})

var _ = It("keeps the first fault of a series of checks", func() {
	var c strict.Checker
	c.Require(true, "unseen")
	strict.OneOf(&c, "optional", "", "", "a")
	Expect(c.Err).NotTo(HaveOccurred())
	strict.OneOf(&c, "mode", "c", "", "a", "b")
	c.Require(false, "later")
	Expect(c.Err).To(MatchError(`mode is "c", but must be one of a, b`))
})
