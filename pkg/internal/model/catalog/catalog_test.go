package catalog_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/stowage-sh/stowage/pkg/internal/model/catalog"
)

func TestCatalog(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "catalog")
}

const small = `{"instanceTypes": [
{"name": "b.large", "labels": {"beta.kubernetes.io/arch": "arm64"}, "note": "é",
 "capacity": {"cpu": 2, "memory": "8Gi", "pods": "29"}, "allocatable": {"cpu": "1930m", "memory": "7Gi", "pods": 29},
 "offerings": [{"zone": "z1", "capacityType": "spot", "price": 0.5}, {"zone": "z2", "capacityType": "spot", "price": 0}]},
{"name": "a.large", "capacity": {"cpu": "4", "memory": "9Gi", "pods": "9"}, "allocatable": {"cpu": "4", "memory": "9Gi", "pods": "9"}}
]}`

func read(text string) ([]*catalog.InstanceType, error) { return catalog.Read(strings.NewReader(text)) }

var _ = Describe("Read", func() {
	It("sorts the types and gives them current labels", func() {
		types, err := read(small)
		Expect(err).NotTo(HaveOccurred())
		Expect(types).To(HaveExactElements(HaveField("Name", "a.large"), HaveField("Name", "b.large")))
		Expect(types[1].Labels).To(Equal(map[string]string{"kubernetes.io/arch": "arm64", "node.kubernetes.io/instance-type": "b.large"}))
		Expect(types[1].Allocatable.Cpu().MilliValue()).To(BeEquivalentTo(1930))
		Expect(types[1].Offerings).To(Equal([]catalog.Offering{{Zone: "z1", CapacityType: "spot", Price: 0.5}, {Zone: "z2", CapacityType: "spot"}}))
	})

	It("opens a file of the first format whole", func() {
		const path = "testdata/first-format.json"
		types, err := catalog.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		var written bytes.Buffer
		Expect(catalog.Write(&written, types)).To(Succeed())
		Expect(os.ReadFile(path)).To(MatchJSON(written.Bytes()))
	})

	DescribeTable("gives the same result however the file was saved",
		func(saved encoding.Encoding) {
			want, err := read(small)
			Expect(err).NotTo(HaveOccurred())
			text, err := saved.NewEncoder().String(strings.ReplaceAll(small, "\n", "\r\n"))
			Expect(err).NotTo(HaveOccurred())
			Expect(read(text)).To(Equal(want))
		},
		Entry("UTF-8 with a mark", unicode.UTF8BOM),
		Entry("UTF-16LE with a mark", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		Entry("UTF-16BE with a mark", unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
	)

	It("says how to save UTF-16 that has no mark", func() {
		text, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(small)
		Expect(err).NotTo(HaveOccurred())
		Expect(read(text)).Error().To(MatchError(ContainSubstring("save it as UTF-8")))
	})

	DescribeTable("says what is wrong",
		func(from, to, want string) {
			Expect(small).To(ContainSubstring(from))
			Expect(read(strings.Replace(small, from, to, 1))).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry("a reservation on spot", `"price": 0.5`, `"price": 0.5, "reservation": {"id": "cr-1"}`, "offerings[0].reservation needs"),
		Entry("a choice without values", `"note": "é"`, `"choices": {"k": []}`, "choices.k is out of range"),
		Entry(nil, small, "", "line 1 is not valid JSON"),
		Entry(nil, small, "[]", "holds a JSON array"),
		Entry(nil, small, strings.Repeat("[", 20000), "exceeded max depth"),
		Entry(nil, `"pods": 29}`, `"pods": 29,}`, "line 3 is not valid JSON"),
		Entry(nil, `"instanceTypes"`, `"types"`, "instanceTypes is missing"),
		Entry(nil, `"name": "a.large",`, ``, "instanceTypes[1] has no name"),
		Entry(nil, `a.large`, `b.large`, `"b.large" is listed twice`),
		Entry(nil, `beta.kubernetes.io/arch`, `node.kubernetes.io/instance-type`, "equal to the name"),
		Entry(nil, `"8Gi"`, `"8 GB"`, `"b.large": capacity.memory: "8 GB" is not a quantity`),
		Entry(nil, `"8Gi"`, `"-1"`, "capacity.memory"),
		Entry(nil, `"8Gi"`, `"1e999999999"`, "capacity.memory"),
		Entry(nil, `"7Gi"`, `"9Gi"`, "more than its capacity"),
		Entry(nil, `, "pods": 29`, ``, "allocatable.pods is missing"),
		Entry(nil, `"zone": "z1",`, ``, "offerings[0].zone is missing"),
		Entry(nil, `"spot"`, `"cheap"`, `offerings[0].capacityType is "cheap"`),
		Entry(nil, `, "price": 0.5`, ``, "offerings[0].price is missing"),
		Entry(nil, `0.5`, `-1`, "offerings[0].price"),
		Entry(nil, `0.5`, `"0.5"`, "line 4: instanceTypes.offerings.price cannot be a JSON string"),
		Entry(nil, `z2`, `z1`, "offerings[1] repeats spot in z1"),
	)

	It("refuses endless input", func() {
		Expect(catalog.Read(io.MultiReader(strings.NewReader(small), endless{}))).Error().To(MatchError(ContainSubstring("over the limit of 64 MiB")))
	})

	It("names the file", func() {
		path := filepath.Join(GinkgoT().TempDir(), "prices.json")
		Expect(os.WriteFile(path, []byte("{}"), 0o600)).To(Succeed())
		Expect(catalog.ReadFile(path)).Error().To(MatchError(ContainSubstring(path)))
	})
})

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

// FuzzRead checks that whatever is accepted survives being written and read again.
func FuzzRead(f *testing.F) {
	f.Add([]byte(small))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Add([]byte(`{"instanceTypes":[null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		types, err := catalog.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		g := NewWithT(t)
		written, err := json.Marshal(map[string]any{"instanceTypes": types})
		g.Expect(err).NotTo(HaveOccurred())
		again, err := catalog.Read(bytes.NewReader(written))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(again).To(BeComparableTo(types))
	})
}
