// Package test holds the tests that use confine from outside, as its users do:
// the built command, real toolchains, restricted hosts and installation.
package test
