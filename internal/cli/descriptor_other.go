//go:build !unix

package cli

func isInherited(int) bool { return false }
