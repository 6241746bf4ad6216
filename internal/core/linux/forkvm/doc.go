// Package forkvm is the forked interpreter: it assembles scripts of system calls,
// and forks the children that perform them outside Go's runtime.
package forkvm
