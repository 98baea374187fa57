package version

import (
	"runtime/debug"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestVersion(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Version")
}

var recorded = &debug.BuildInfo{Main: debug.Module{Version: "v0.2.0"}, Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "def"}}}

var _ = DescribeTable("resolve",
	func(version, commit string, info *debug.BuildInfo, want string) {
		version, commit = resolve(version, commit, info)
		Expect(version + " " + commit).To(Equal(want))
	},
	Entry("prefers the linker's values", "v1.0.0", "abc", recorded, "v1.0.0 abc"),
	Entry("falls back on the build information", "", "", recorded, "v0.2.0 def"),
	Entry("names a build from a plain source tree", "", "", &debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}, "devel unknown"),
	Entry("copes without build information", "", "", nil, "devel unknown"),
)
