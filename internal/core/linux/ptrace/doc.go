// Package ptrace follows every thread of a run, stops it at the calls that the
// filter chooses, and ends the run. It knows no policy: it asks a Handler.
package ptrace
