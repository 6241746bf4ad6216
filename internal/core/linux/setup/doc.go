// Package setup writes the scripts that make a sandbox: the reaper's, which makes
// the namespaces and mounts, and the command's, which restricts itself.
package setup
