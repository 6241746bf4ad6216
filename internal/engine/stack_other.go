//go:build !linux && !darwin

package engine

func stackFits(int64) bool { return false }

// OwnStack is zero, as nothing runs here.
func OwnStack() int64 { return 0 }
