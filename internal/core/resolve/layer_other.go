//go:build !linux

package resolve

func isOpaque(string) bool { return false }
