package display

import "runtime/debug"

// version is set by the linker for a package, whose file name must agree with it.
var version string

// Version is the package's version, or else the one that the Go toolchain recorded in this binary.
// A build from an untagged checkout has a pseudo-version that names its commit.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
