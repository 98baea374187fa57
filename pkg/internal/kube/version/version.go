// Package version says which build of Stowage is running.
package version

import (
	"cmp"
	"runtime/debug"
)

// A release sets these with -ldflags "-X ...". Otherwise they come from what the
// Go toolchain recorded in the binary.
var (
	// Version is a semantic version, or "devel" when none is known.
	Version string
	// Commit is the source revision, or "unknown".
	Commit string
)

func init() {
	info, _ := debug.ReadBuildInfo()
	Version, Commit = resolve(Version, Commit, info)
}

// resolve fills in what the linker did not set. info may be nil.
func resolve(version, commit string, info *debug.BuildInfo) (string, string) {
	if info == nil {
		info = &debug.BuildInfo{}
	}
	if version == "" && info.Main.Version != "(devel)" {
		version = info.Main.Version
	}
	for _, setting := range info.Settings {
		if commit == "" && setting.Key == "vcs.revision" {
			commit = setting.Value
		}
	}
	return cmp.Or(version, "devel"), cmp.Or(commit, "unknown")
}
