//go:build !full

package testenv

// Full is set by the build tag "full", which adds the long tests and repeats.
const Full = false
