package conformance

import (
	"encoding/binary"
	"reflect"

	"golang.org/x/sys/unix"
)

// call makes a system call that x/sys does not wrap.
func call(trap uintptr, args ...uintptr) error {
	var a [6]uintptr
	copy(a[:], args)
	if _, _, errno := unix.Syscall6(trap, a[0], a[1], a[2], a[3], a[4], a[5]); errno != 0 {
		return errno
	}
	return nil
}

// An argument is a page for a call to read or fill. It lies outside Go's heap,
// so its address stays good. Only the short-lived probe makes one.
type argument []byte

// newArgument returns a zeroed page that starts with value, if there is one.
func newArgument(value any) argument {
	page, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil && value != nil {
		_, err = binary.Encode(page, binary.NativeEndian, value)
	}
	if err != nil {
		panic(err) // The probe gives no answer, and its case fails.
	}
	return page
}

func (a argument) address() uintptr { return reflect.ValueOf(a).Pointer() }
