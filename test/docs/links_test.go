// Package docs_test checks that what points at the documentation points at something.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestDocs(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Documentation")
}

// thisFile is left out of the check, as its examples name pages that do not exist.
const thisFile = "test/docs/links_test.go"

var (
	codeBlock = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub drops these characters from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	// namedPage matches a path from the repository's root, but not the tail of a longer path or URL.
	namedPage = regexp.MustCompile(`(?:^|[^\w/.-])((?:docs|designs)/[\w/-]+\.md(?:#[\w-]+)?)`)

	checkedExtensions = []string{"", ".go", ".json", ".md", ".mk", ".sh", ".tpl", ".txt", ".yaml"}
)

// brokenReferences describes each relative link in a Markdown file, and each page of docs/ or
// designs/ named in any source file, whose file or heading does not exist.
func brokenReferences(tree fs.FS) ([]string, error) {
	var broken []string
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && isOutput(name):
			return fs.SkipDir
		case !entry.Type().IsRegular() || name == thisFile || !slices.Contains(checkedExtensions, path.Ext(name)):
			return nil
		}
		content, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		for _, target := range references(name, string(content)) {
			if !exists(tree, target) {
				broken = append(broken, fmt.Sprintf("%s refers to %s", name, target))
			}
		}
		return nil
	})
	return broken, err
}

// isOutput reports whether a directory holds what Git or a build wrote.
func isOutput(dir string) bool {
	return dir == "bin" || strings.HasPrefix(dir, ".") && !slices.Contains([]string{".", ".ci", ".github"}, strings.Split(dir, "/")[0])
}

// references returns what a file points at, as paths from the root with an optional anchor.
func references(name, content string) []string {
	var targets []string
	if path.Ext(name) != ".md" {
		if strings.Contains(content, ".md") { // Far quicker than the pattern, and false for most files.
			for _, match := range namedPage.FindAllStringSubmatch(content, -1) {
				targets = append(targets, match[1])
			}
		}
		return targets
	}
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(content, ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		switch target := match[1]; {
		case strings.Contains(target, ":"): // A URL.
		case strings.HasPrefix(target, "#"):
			targets = append(targets, name+target)
		default:
			targets = append(targets, path.Join(path.Dir(name), target))
		}
	}
	return targets
}

func exists(tree fs.FS, target string) bool {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if !hasAnchor {
		_, err := fs.Stat(tree, file)
		return err == nil
	}
	content, err := fs.ReadFile(tree, file)
	headings := heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(content), ""), -1)
	return err == nil && slices.ContainsFunc(headings, func(match []string) bool {
		return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	})
}

var _ = Describe("References to the documentation", func() {
	It("all lead somewhere", func() {
		Expect(brokenReferences(os.DirFS("../.."))).To(BeEmpty())
	})

	DescribeTable("are checked",
		func(name, content string, broken ...string) {
			tree := fstest.MapFS{
				"docs/guide.md": {Data: []byte("# Guide\n\n## 1. The pod's `spec`\n\n```sh\n# a comment\n```\n")},
				name:            {Data: []byte(content)},
			}
			Expect(brokenReferences(tree)).To(ConsistOf(broken))
		},
		Entry("good links", "designs/a.md", "# Top\n[a](../docs/guide.md#1-the-pods-spec) [b](#top) [c](../docs) [d](https://example.com/x.md)"),
		Entry("a missing file", "designs/a.md", "[`a`](guide.md)", "designs/a.md refers to designs/guide.md"),
		Entry("a missing heading", "README.md", "[a](#gone)", "README.md refers to README.md#gone"),
		Entry("a comment that looks like a heading", "README.md", "[a](docs/guide.md#a-comment)", "README.md refers to docs/guide.md#a-comment"),
		Entry("code that looks like a link", "README.md", "`f[T](x)`"),
		Entry("pages named in code", "main.go", "// See docs/guide.md and designs/gone.md.", "main.go refers to designs/gone.md"),
		Entry("a page named in a chart", "charts/a/values.yaml", "# docs/guide.md#gone", "charts/a/values.yaml refers to docs/guide.md#gone"),
		Entry("another project's page", "main.go", "// https://example.com/docs/gone.md"),
	)
})
