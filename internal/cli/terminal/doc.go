// Package terminal gives a run a pseudo-terminal of its own and relays it to
// the caller's. The command never holds the caller's terminal, so it cannot
// type into it, change its modes or read it after the run.
package terminal
