//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
)

// crowdedRoot returns a folder with 300,000 files in 300 folders. Most are
// hard links, which are much quicker to make.
func crowdedRoot(t *testing.T) string {
	root := testenv.TempDir(t)
	for i := range 300 {
		dir := filepath.Join(root, strconv.Itoa(i))
		err := os.Mkdir(dir, 0o755)
		if err == nil {
			err = os.WriteFile(dir+"/0", nil, 0o644)
		}
		for j := 1; j < 1000 && err == nil; j++ {
			err = os.Link(dir+"/0", dir+"/"+strconv.Itoa(j))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// watchListings returns a function that reports whether dir, or a folder in
// it, was listed since the last call.
func watchListings(t *testing.T, dir string) func() bool {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_ACCESS); err != nil {
		t.Fatal(err)
	}
	return func() bool {
		n, _ := unix.Read(fd, make([]byte, 1<<16)) // It fails when there is no event.
		return n > 0
	}
}

func TestACrowdedRootStartsAsFastAsAnEmptyOne(t *testing.T) {
	testenv.Long(t, "it makes 300,000 files")
	cost := func(dir string, args ...string) time.Duration {
		cmd := confineRun(t, args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	empty, crowded := testenv.TempDir(t), crowdedRoot(t)
	listed := watchListings(t, crowded)
	for _, args := range [][]string{{"--root", ".", "true"}, {"true"}} {
		// The least CPU time of several runs holds still on a busy machine.
		quick, slow := time.Hour, time.Hour
		for range 5 {
			quick, slow = min(quick, cost(empty, args...)), min(slow, cost(crowded, args...))
		}
		if slow > 2*quick+10*time.Millisecond {
			t.Errorf("%q took %v in an empty root and %v in a crowded one", args, quick, slow)
		}
		if listed() {
			t.Errorf("%q listed the root", args)
		}
	}
	cost(crowded, "ls", "7")
	if !listed() {
		t.Error("the watch misses a listing")
	}
}
