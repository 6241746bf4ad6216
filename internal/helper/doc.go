// Package helper builds a sandbox from a plan and tends it. It runs in a small
// process, because it forks: the launcher that the library starts once, or the
// confine command itself.
//
// Each run has three parties besides its supervisor. A thread of the helper stays
// outside and traces. A forked puppet, the reaper, makes the namespaces and is
// their pid 1. Its child, also a puppet, restricts itself, tries the canary and
// becomes the command.
package helper
