//go:build linux && (amd64 || arm64)

package sys

import (
	"os"
	"reflect"
	"testing"

	"golang.org/x/sys/unix"
)

func TestProtectionIsCheckedOnEveryPageOfARange(t *testing.T) {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	if unix.Mprotect(pages[size:], unix.PROT_READ) != nil || unix.Mprotect(pages[2*size:], unix.PROT_NONE) != nil {
		t.Fatal("mprotect failed")
	}
	start := uint64(reflect.ValueOf(pages).Pointer())
	for _, test := range []struct {
		permission rune
		size       int
		allowed    bool
	}{{'w', size, true}, {'w', size + 1, false}, {'r', 2 * size, true}, {'r', 2*size + 1, false}} {
		if err := Tracee(os.Getpid()).checkProtection(start, test.size, test.permission); (err == nil) != test.allowed {
			t.Errorf("%c of %d bytes: %v", test.permission, test.size, err)
		}
	}
}
