// Package seccomp holds the system call policy as a table, and compiles it to a
// filter. The tracer reads the same table to learn why a call reached it.
package seccomp
