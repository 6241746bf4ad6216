//go:build linux && (amd64 || arm64)

package sys

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReadProcReadsAFileOfAnySizeWhole(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	for _, size := range []int{0, 2047, 2048, 100_000} {
		want := bytes.Repeat([]byte{'x'}, size)
		if err := os.WriteFile(name, want, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadProc(unix.AT_FDCWD, name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("read %d of %d bytes: %v", len(got), size, err)
		}
	}
}

func TestViewFillsInWhatBytesGave(t *testing.T) {
	var got [2]int32
	if n := copy(View(&got), Bytes[int32](7, -1)); n != 8 || got != [2]int32{7, -1} {
		t.Errorf("got %v from %d bytes", got, n)
	}
}
