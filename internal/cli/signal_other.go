//go:build !unix

package cli

// signalNumber knows no signal, as no command runs on this system.
func signalNumber(string) int { return 0 }
