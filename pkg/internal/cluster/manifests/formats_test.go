package manifests_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"

	"github.com/stowage-sh/stowage/pkg/internal/cloud/aws/offline"
	"github.com/stowage-sh/stowage/pkg/internal/cluster/manifests"
)

const blockPod = `apiVersion: v1
kind: Pod
metadata:
  name: %s
  annotations:
    note: |
      é "a"
      ---
spec:
  hostNetwork: true
  containers:
  - name: main
    resources:
      requests:
        cpu: 0.5
`

const jsonPod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "%s", "annotations": {"note": "\u00e9 \"a\"\n---\n"}},
	"spec": {"hostNetwork": true, "containers": [{"name": "main", "resources": {"requests": {"cpu": "500m"}}}]}}`

var (
	blockA, blockB = fmt.Sprintf(blockPod, "a"), fmt.Sprintf(blockPod, "b")
	jsonA, jsonB   = fmt.Sprintf(jsonPod, "a"), fmt.Sprintf(jsonPod, "b")
	twoPods        = blockA + "---\n" + blockB
	kubectlList    = "apiVersion: v1\nitems:\n" + asItem(blockA) + "# between\n\n" + asItem(blockB) + "kind: List\nmetadata: {}\n"
)

func asItem(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ") + "\n"
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) string {
	return lo.Must(unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(twoPods, "\n", "\r\n")))
}

var _ = DescribeTable("the same two pods, however they are saved",
	func(text string) {
		input := read(text)
		Expect(input.Warnings).To(BeEmpty())
		Expect(namesIn(input.Cluster.Pods)).To(Equal([]string{"a", "b"}))
		for _, pod := range input.Cluster.Pods {
			Expect(pod.Annotations).To(Equal(map[string]string{"note": "é \"a\"\n---\n"}))
			Expect(pod.Spec.HostNetwork).To(BeTrue())
			Expect(amounts(pod.Spec.Containers[0].Resources.Requests)).To(Equal("cpu=500m"))
		}
	},
	Entry("YAML", twoPods),
	Entry("with blank documents, comments and end markers", "%YAML 1.1\n--- # first\n"+blockA+"...\n---\n# nothing\n---\nnull\n---  \n"+blockB+"---"),
	Entry("with CRLF", strings.ReplaceAll(twoPods, "\n", "\r\n")),
	Entry("with CR", strings.ReplaceAll(twoPods, "\n", "\r")),
	Entry("as joined files with byte order marks", "\ufeff"+blockA+"\ufeff"+"---\n"+blockB),
	Entry("with a Latin-1 comment", "# caf\xe9\n"+twoPods),
	Entry("in UTF-16 LE", utf16(unicode.LittleEndian, unicode.UseBOM)),
	Entry("in UTF-16 BE", utf16(unicode.BigEndian, unicode.UseBOM)),
	Entry("with YAML 1.1 booleans", strings.ReplaceAll(twoPods, "true", "yes")),
	Entry("JSON documents", "# two pods\n"+jsonA+"\n--- "+jsonB),
	Entry("JSON values in a row", jsonA+"\n"+jsonB),
	Entry("a JSON array", "["+jsonA+","+jsonB+"]"),
	Entry("a JSON List", `{"apiVersion": "v1", "items": [`+jsonA+","+jsonB+`], "kind": "List"}`),
	Entry("a PodList whose items have no kind", `{"kind": "PodList", "apiVersion": "v1", "items": [`+
		strings.ReplaceAll(jsonA+","+jsonB, `"apiVersion": "v1", "kind": "Pod",`, "")+"]}"),
	Entry("a List as kubectl prints it", kubectlList),
	Entry("a List with an alias and a merge between its items", "kind: List\nitems:\n- &a\n  "+asItem(strings.Replace(blockA, "metadata:", "metadata: &m", 1))[2:]+
		"- {metadata: {name: b, <<: [*m]}, <<: *a}\n"),
	Entry("among other kinds", twoPods+"---\n"+object("v1", "Service", "a", "spec: 1")+"\n---\n"+object("example.com/v1", "AllowList", "a", "items: [a]")),
)

var _ = Describe("paths", func() {
	var dir string
	write := func(name, text string) string {
		GinkgoHelper()
		path := filepath.Join(dir, name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
		return path
	}
	BeforeEach(func() { dir = GinkgoT().TempDir() })

	It("reads each manifest of a tree once, and any file that is named", func() {
		first := write("a.yaml", blockA)
		write("sub/b.JSON", jsonB)
		write(".git/c.yaml", "not: [valid")
		write("README.md", "text")
		Expect(os.Symlink(dir, filepath.Join(dir, "sub", "loop"))).To(Succeed())
		input, err := manifests.Read(offline.Provider{}, []string{dir, first, write("c.txt", pod("c", oneContainer))}, nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(namesIn(input.Cluster.Pods)).To(Equal([]string{"a", "b", "c"}))
		Expect(input.Warnings).To(BeEmpty())
	})

	It("names a path that it cannot read", func() {
		_, err := manifests.Read(offline.Provider{}, []string{filepath.Join(dir, "gone.yaml")}, nil)
		Expect(err).To(MatchError(os.ErrNotExist))
		Expect(err).To(MatchError(ContainSubstring("gone.yaml")))
	})
})
