// Package sys holds thin wrappers of Linux system calls. On Linux, only it and
// forkvm use unsafe.
package sys
