// Package report counts denials and decides which are tolerated. With the
// packages below it, it says what happened in a run, and enforces nothing.
package report
