//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// maxOwnSockets bounds the live sockets that a run can make the tracer remember.
const maxOwnSockets = 4096

// ownSockets are the unix sockets that the run has bound. Each is known by
// asking the socket, since its name may lead elsewhere by the time it is read.
type ownSockets struct {
	// mu is for a run with an emulated network, whose connections are made on the listener's thread.
	mu sync.Mutex
	// files are held open, so that no other file can take their inode numbers.
	files map[decode.FileID]*decode.Handle
	// names are for the sockets whose files the tracer lacks the capability to open.
	names map[sys.BoundFile]sys.SocketName
	// sweepAt is the count at which closed sockets are next forgotten.
	sweepAt int
}

// adoptSocket remembers the socket that a thread has just bound. One that cannot
// be identified counts as the host's, and connections to it are refused.
func (b *Broker) adoptSocket(th *ptrace.Thread) {
	if b.plan.Guards.Sockets != plan.SocketsBrokered {
		return
	}
	if a, _ := decode.ReadAddress(th); a.Path == "" { // One that cannot be read has no path.
		return
	}
	socket, err := b.borrow(th)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	own := &b.ownSockets
	own.mu.Lock()
	defer own.mu.Unlock()
	if own.count() >= own.sweepAt {
		own.sweep()
	}
	if own.count() < maxOwnSockets && !own.addFile(socket) {
		own.addName(socket)
	}
}

func (o *ownSockets) count() int { return len(o.files) + len(o.names) }

func (o *ownSockets) addFile(socket int) bool {
	file, failed := &decode.Handle{}, make(chan error)
	go func() { // Unlike the tracer's thread, any other has the helper's capabilities.
		var err error
		file.FD, err = sys.OpenBoundFile(socket)
		failed <- err
	}()
	if <-failed != nil {
		return false
	}
	if file.ReadStat() != nil || o.files[file.ID()] != nil {
		file.Close()
		return false
	}
	o.files[file.ID()] = file
	return true
}

func (o *ownSockets) addName(socket int) {
	name, err := sys.NameSocket(socket)
	if err != nil {
		return
	}
	if file, err := name.BoundFile(); err == nil {
		o.names[file] = name
	}
}

// sweep forgets the sockets that have been closed.
func (o *ownSockets) sweep() {
	const least = 16
	if o.files == nil {
		o.files, o.names = map[decode.FileID]*decode.Handle{}, map[sys.BoundFile]sys.SocketName{}
	}
	for id, file := range o.files {
		if errors.Is(file.ProbeSocket(), unix.ECONNREFUSED) {
			file.Close()
			delete(o.files, id)
		}
	}
	maps.DeleteFunc(o.names, func(file sys.BoundFile, name sys.SocketName) bool { return !isBound(name, file) })
	o.sweepAt = min(2*o.count()+least, maxOwnSockets)
}

func (o *ownSockets) release() {
	for _, file := range o.files {
		file.Close()
	}
	o.files, o.names = nil, nil
}

func isBound(name sys.SocketName, file sys.BoundFile) bool {
	now, err := name.BoundFile()
	return err == nil && now == file
}

// ownsSocket reports whether the socket behind file is one that the run has bound.
func (b *Broker) ownsSocket(th *ptrace.Thread, file *decode.Handle) bool {
	b.ownSockets.mu.Lock()
	defer b.ownSockets.mu.Unlock()
	if b.ownSockets.files[file.ID()] != nil {
		return true
	}
	if len(b.ownSockets.names) == 0 || !b.plan.View.CanWrite(file.Path) {
		return false
	}
	bound := sys.BoundFile{Inode: uint32(file.Stat.Ino), Major: file.Stat.Dev_major, Minor: file.Stat.Dev_minor}
	// On btrfs and overlayfs a file's device is not its superblock's. Inode numbers
	// can repeat there, so the file must also be younger than the run.
	born := time.Unix(file.Stat.Btime.Sec, int64(file.Stat.Btime.Nsec))
	if _, known := b.ownSockets.names[bound]; !known && !born.Before(b.began) {
		bound.Major, bound.Minor = superblockOf(th, file)
	}
	// A socket that is still bound keeps its inode number from being used again.
	name, known := b.ownSockets.names[bound]
	return known && isBound(name, bound)
}

// superblockOf returns the device of the mount that file is on, or zeros.
func superblockOf(th *ptrace.Thread, file *decode.Handle) (major, minor uint32) {
	mounts, _ := os.ReadFile(th.Proc("/mountinfo")) // A thread that is gone has none.
	for line := range strings.Lines(string(mounts)) {
		var id, parent uint64
		if _, err := fmt.Sscanf(line, "%d %d %d:%d", &id, &parent, &major, &minor); err == nil && id == file.Stat.Mnt_id {
			return major, minor
		}
	}
	return 0, 0
}
