// Package script assembles the lists of system calls that a puppet performs.
package script
