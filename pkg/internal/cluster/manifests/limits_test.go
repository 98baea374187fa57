package manifests

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("counts files and standard input against one limit", func() {
	const half = 1 << 19
	paths := []string{filepath.Join(GinkgoT().TempDir(), "a.yaml"), "-"}
	Expect(os.WriteFile(paths[0], []byte(strings.Repeat("#", half)), 0o600)).To(Succeed())
	Expect(readFiles(paths, strings.NewReader(strings.Repeat("#", half)), 2*half)).To(HaveLen(2))
	_, err := readFiles(paths, strings.NewReader(strings.Repeat("#", half+1)), 2*half)
	Expect(err).To(MatchError(HavePrefix("standard input: the input is larger than 1 MiB")))
})

var _ = It("cuts a List from kubectl into items that know their lines", func() {
	rest, items := splitYAMLList(document{origin: origin{line: 10}, text: []byte("kind: List\nitems:\n- a: 1\n  b: 2\n- c\nmetadata: {}\n")})
	Expect(string(rest)).To(Equal("kind: List\nitems:\nmetadata: {}\n"))
	Expect(items).To(Equal([]document{{origin: origin{line: 12}, text: []byte("- a: 1\n  b: 2\n")}, {origin: origin{line: 14}, text: []byte("- c\n")}}))
})
