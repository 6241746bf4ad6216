package filelock

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestALockHasOneHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	first, err := Try(path)
	if first == nil {
		t.Fatalf("a free lock was not taken: %v", err)
	}
	defer first.Close()
	if second, err := Try(path); second != nil || err != nil {
		t.Fatalf("a held lock gave %v, %v", second, err)
	}
	other, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	if err := Lock(other); !errors.Is(err, ErrHeld) {
		t.Errorf("a held lock gave %v", err)
	}
	Unlock(first)
	if err := Lock(other); err != nil {
		t.Errorf("a lock that was let go gave %v", err)
	}
}
