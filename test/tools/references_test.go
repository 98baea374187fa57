package tools_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

const root = "../.."

// read returns the content of the files that the patterns match, by their path from the root.
func read(patterns ...string) map[string]string {
	GinkgoHelper()
	files := map[string]string{}
	for _, pattern := range patterns {
		paths := lo.Must(fs.Glob(os.DirFS(root), pattern))
		Expect(paths).NotTo(BeEmpty(), pattern)
		for _, path := range paths {
			files[path] = string(lo.Must(os.ReadFile(filepath.Join(root, path))))
		}
	}
	return files
}

// readAll returns the project's files that have one of the extensions.
func readAll(extensions ...string) map[string]string {
	GinkgoHelper()
	var paths []string
	Expect(fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", ".sandbox", "bin"}, path):
			return fs.SkipDir
		case entry.Type().IsRegular() && slices.Contains(extensions, filepath.Ext(path)):
			paths = append(paths, path)
		}
		return err
	})).To(Succeed())
	return read(paths...)
}

// stale returns each match of a pattern whose groups are not valid, after the name of its file.
func stale(files map[string]string, pattern string, valid func(file string, groups []string) bool) (found []string) {
	GinkgoHelper()
	expression, matches := regexp.MustCompile(pattern), 0
	for file, content := range files {
		for _, match := range expression.FindAllStringSubmatch(content, -1) {
			if matches++; !valid(file, match[1:]) {
				found = append(found, file+": "+strings.TrimSpace(match[0]))
			}
		}
	}
	Expect(matches).NotTo(BeZero(), "nothing matches %s any more", pattern)
	slices.Sort(found)
	return found
}

func exists(_ string, groups []string) bool {
	path := strings.TrimRight(groups[0], "./") // This also drops the "/..." of a package pattern.
	return len(lo.Must(filepath.Glob(filepath.Join(root, path)))) > 0
}

// anchors returns those that GitHub gives to a page's headings.
func anchors(page string) []string {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	return lo.Map(regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1), func(heading []string, _ int) string {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
	})
}

// Many targets take too long to run on each change, and some mistakes fail nothing at all.
var _ = Describe("the build files", func() {
	var files map[string]string
	BeforeEach(func() { files = read("Makefile", "tools/make/*.mk", ".ci/run", ".github/workflows/*", ".ko.yaml") })

	It("name only paths that exist", func() {
		Expect(stale(files, `(?:[\s"'=]|\./|\(CURDIR\)/)((?:apis|charts|cmd|deploy|docs|examples|hack|internal|pkg|test|tools|\.github|\.ci)/[\w./*-]+)`, exists)).To(BeEmpty())
	})

	It("set only variables that exist, as the linker ignores any other", func() {
		Expect(stale(files, `-X github.com/stowage-sh/stowage/(\S+)\.(\w+)=`, func(_ string, groups []string) bool {
			declaration := regexp.MustCompile(`(?m)^(var |\t)` + groups[1] + ` +string$`)
			return slices.ContainsFunc(lo.Values(read(groups[0]+"/*.go")), declaration.MatchString)
		})).To(BeEmpty())
	})

	It("have every target that a workflow, a script or a page calls", func() {
		rules := strings.Join(lo.Values(read("Makefile", "tools/make/*.mk")), "\n")
		callers := lo.Assign(files, readAll(".md", ".go", ".yaml"))
		Expect(stale(callers, "(?m)(?:[`']|run: |step |^ *)make((?: [a-z][a-z0-9-]*)+)", func(_ string, groups []string) bool {
			return lo.EveryBy(strings.Fields(groups[0]), func(target string) bool { return strings.Contains(rules, "\n"+target+":") })
		})).To(BeEmpty())
	})
})

var _ = Describe("the manual", func() {
	It("has every page that the code or the chart names", func() {
		Expect(stale(readAll(".go", ".yaml", ".json", ".txt", ".tpl", ".mk", ".sh"), `(?:^|[^\w/])((?:docs|designs)/[\w/-]+\.md)`, exists)).To(BeEmpty())
	})

	It("has every file and heading that a page links to", func() {
		pages := readAll(".md")
		Expect(stale(pages, `\]\(([^:)#\s]*)(?:#([^)\s]+))?\)`, func(page string, groups []string) bool {
			if groups[0] != "" {
				page = filepath.Join(filepath.Dir(page), groups[0])
			}
			return exists("", []string{page}) && (groups[1] == "" || slices.Contains(anchors(pages[page]), groups[1]))
		})).To(BeEmpty())
	})
})
