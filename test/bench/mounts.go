//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// amongMounts starts commands from a thread with a mount namespace of its own,
// which ends with the thread.
func amongMounts(b bench) {
	const count = 2000
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			fmt.Printf("the row for %d mounts needs root: %v\n", count, err)
			return
		}
		check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
		for i := range count {
			folder := filepath.Join(filepath.Dir(b.root), "mounts", strconv.Itoa(i))
			check(os.MkdirAll(folder, 0o755))
			check(unix.Mount(folder, folder, "", unix.MS_BIND, ""))
		}
		b.compare("`confine run` among 2,000 mounts", "bubblewrap", 5, b.peer, b.viaCommand)
	}()
	<-done
}
