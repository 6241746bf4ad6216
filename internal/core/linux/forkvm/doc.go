// Package forkvm assembles the lists of system calls that a child performs.
package forkvm
