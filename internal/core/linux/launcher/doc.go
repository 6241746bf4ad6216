// Package launcher builds a sandbox from a plan and tends it. It runs in a small
// process, because it forks: the launcher that the library starts once, or the
// confine command itself.
//
// Each run has three parties besides its supervisor. A thread of the helper stays
// outside and traces. A forked child, the reaper, makes the namespaces and is
// their pid 1. Its child, also a child, restricts itself, tries the canary and
// becomes the command.
package launcher
