//go:build !darwin

package backend

func spelling(name string) string { return name }
