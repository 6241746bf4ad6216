package session

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/control"
)

const (
	// endedSuffix is for a file that says why a session ended by itself.
	endedSuffix = ".ended"
	// memory is how long that is kept.
	memory = 7 * 24 * time.Hour
)

// place is the files of one session.
type place struct {
	name   Name
	folder *os.File
}

func openPlace(name Name, create bool) (*place, error) {
	path := control.Folder()
	if create {
		_ = os.Mkdir(path, 0o700) // Open says what is wrong.
	}
	folder, err := control.Open(path)
	if err != nil {
		return nil, fmt.Errorf("use %q for control sockets: %w; remove it, or set XDG_RUNTIME_DIR to a folder of your own", path, err)
	}
	return &place{name, folder}, nil
}

// path leads into the folder that was checked, and fits a socket's address however long the folder's name is.
func (p *place) path(suffix string) string {
	return "/proc/self/fd/" + strconv.Itoa(descriptorOf(p.folder)) + "/" + string(p.name) + suffix
}

// lock takes the name. Its holder removes the file, so the one that was locked must still be there.
func (p *place) lock() (*os.File, error) {
	for {
		file, err := os.OpenFile(p.path(control.LockSuffix), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o200)
		if err != nil {
			return nil, fmt.Errorf("lock the name %q in %q: %w", p.name, p.folder.Name(), errors.Unwrap(err))
		}
		if err := control.Lock(file); err != nil {
			file.Close()
			if errors.Is(err, unix.EAGAIN) {
				return nil, fmt.Errorf(`the name %q is taken; see "confine ps"`, p.name)
			}
			return nil, fmt.Errorf("lock the name %q in %q: %w", p.name, p.folder.Name(), err)
		}
		if p.holds(control.LockSuffix, file) {
			return file, nil
		}
		file.Close()
	}
}

func (p *place) holds(suffix string, file *os.File) bool {
	held, err := file.Stat()
	named, missing := os.Lstat(p.path(suffix))
	return err == nil && missing == nil && os.SameFile(held, named)
}

// release gives up the name. why is kept for the next client, unless it is empty.
func (p *place) release(lock *os.File, why string) {
	defer lock.Close()
	if !p.holds(control.LockSuffix, lock) {
		return // The name may be another session's by now.
	}
	// Whatever stays is replaced by the next session of this name.
	_ = os.Remove(p.path(endedSuffix))
	if why != "" {
		if file, err := os.OpenFile(p.path(endedSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, _ = file.WriteString(why)
			file.Close()
		}
	}
	_ = os.Remove(p.path(control.SocketSuffix))
	_ = os.Remove(p.path(control.LockSuffix))
}

// listen replaces what an earlier holder of the lock left.
func (p *place) listen() (*os.File, error) {
	_ = os.Remove(p.path(control.SocketSuffix)) // If it stays, bind says so.
	_ = os.Remove(p.path(endedSuffix))          // A socket that answers comes first.
	fd, err := newSocket()
	if err != nil {
		return nil, err
	}
	listener := os.NewFile(uintptr(fd), "control socket")
	err = unix.Bind(fd, &unix.SockaddrUnix{Name: p.path(control.SocketSuffix)})
	if err == nil {
		err = errors.Join(os.Chmod(p.path(control.SocketSuffix), 0o600), unix.Listen(fd, unix.SOMAXCONN))
	}
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("make a control socket in %q: %w", p.folder.Name(), err)
	}
	return listener, nil
}

// watch returns a channel that is closed if the socket loses its name, or its folder does.
func (p *place) watch() <-chan struct{} {
	lost := make(chan struct{})
	socket, err := os.Lstat(p.path(control.SocketSuffix))
	fd, noWatch := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil || noWatch != nil {
		return lost // A session that cannot be reached still ends when it is idle.
	}
	events := os.NewFile(uintptr(fd), "inotify")
	_, _ = unix.InotifyAddWatch(fd, strings.TrimSuffix(p.path(""), string(p.name)), unix.IN_DELETE|unix.IN_MOVE|unix.IN_MOVE_SELF) // The same.
	go func() {
		defer events.Close()
		for buffer := make([]byte, 1024); ; {
			if _, err := events.Read(buffer); err != nil {
				return
			}
			if now, err := os.Lstat(p.folder.Name() + "/" + string(p.name) + control.SocketSuffix); err != nil || !os.SameFile(socket, now) {
				close(lost)
				return
			}
		}
	}()
	return lost
}

// whyEnded returns what release kept, or nothing.
func (p *place) whyEnded() string {
	const maxLength = 1024
	file, err := os.OpenFile(p.path(endedSuffix), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	why, _ := io.ReadAll(io.LimitReader(file, maxLength)) // Part of a reason is better than none.
	return string(why)
}

// forgetOld removes what sessions left long ago.
func (p *place) forgetOld() {
	entries, _ := os.ReadDir(p.folder.Name()) // What is not listed waits for another start.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), endedSuffix) && time.Since(info.ModTime()) > memory {
			_ = os.Remove(p.folder.Name() + "/" + entry.Name()) // The same.
		}
	}
}
