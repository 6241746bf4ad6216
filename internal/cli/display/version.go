package display

import "runtime/debug"

// Version is the module version that the Go toolchain recorded in this binary.
// A build from a checkout has a pseudo-version that names its commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
