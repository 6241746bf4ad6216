// Package sys holds thin wrappers of Linux system calls, and the only uses of
// unsafe in the enforcing core.
package sys
