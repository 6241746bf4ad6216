//go:build !darwin

package resolve

func spelling(name string) string { return name }
