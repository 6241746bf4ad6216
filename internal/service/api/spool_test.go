package api

import (
	"bytes"
	"errors"
	"os"
	"testing"
)

func TestSpoolsShareTheirLimit(t *testing.T) {
	all := &spools{limit: 3 * maxSmall, create: func() (*os.File, error) { return os.CreateTemp(t.TempDir(), "") }}
	half := bytes.Repeat([]byte("ab"), maxSmall/2)
	fill := func(parts int) (s *spool, err error) {
		s = all.open()
		t.Cleanup(s.close)
		for ; parts > 0 && err == nil; parts-- {
			_, err = s.Write(half)
		}
		return s, err
	}
	first, err := fill(2)
	if got, _ := first.bytes(); err != nil || !bytes.Equal(got, bytes.Repeat(half, 2)) {
		t.Fatalf("%d bytes came back, %v", len(got), err)
	}
	second, err := fill(2)
	if !errors.Is(err, errSpoolFull) {
		t.Errorf("past the limit: %v", err)
	}
	if _, err := fill(1); err != nil {
		t.Errorf("a small body: %v", err)
	}
	first.close()
	second.close()
	if _, err := fill(3); err != nil {
		t.Errorf("after the others have gone: %v", err)
	}
}
