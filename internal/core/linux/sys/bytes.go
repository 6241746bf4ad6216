//go:build linux && (amd64 || arm64)

package sys

import "unsafe"

// Bytes returns the memory of values, which must hold no pointers.
func Bytes[T any](values ...T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// View returns the memory of *value, which must hold no pointers, for filling in.
func View[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
