//go:build linux && (amd64 || arm64)

package forkvm

import (
	"bytes"
	"io"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// reportsOf has a real child perform a script, and returns what it reported.
func reportsOf(t *testing.T, s *Script) (reports []Report) {
	code, err := s.Assemble()
	if err != nil {
		t.Fatal(err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	socket := os.NewFile(uintptr(pair[0]), "control")
	defer socket.Close()
	pid, err := ForkChild(0, pair[1])
	unix.Close(pair[1])
	if err != nil {
		t.Fatal(err)
	}
	if _, err := socket.Write(bytes.Join(code, nil)); err != nil {
		t.Fatal(err)
	}
	if err := unix.Shutdown(pair[0], unix.SHUT_WR); err != nil {
		t.Fatal(err)
	}
	var status unix.WaitStatus
	if _, err := unix.Wait4(pid, &status, unix.WALL, nil); err != nil || !status.Exited() {
		t.Fatalf("the child ended with status %#x: %v", status, err)
	}
	for {
		var r Report
		if _, err := io.ReadFull(socket, sys.View(&r)); err != nil {
			return reports
		}
		reports = append(reports, r)
	}
}

func TestOnlyAnAllowedFailureLetsAScriptGoOn(t *testing.T) {
	var book Book
	var skip Label
	s := book.New()
	result := s.Call(unix.SYS_CLOSE, Int(-1)).Allow(unix.EBADF).Else(&skip).Result()
	s.Report(1, nil)
	s.Mark(&skip)
	s.Report(2, []Arg{result})
	step := book.Next()
	s.Doing("close nothing", "")
	s.Call(unix.SYS_CLOSE, Int(-1)).Allow(unix.ENOENT)
	s.Report(3, nil)
	want := []Report{{2, [5]int32{-int32(unix.EBADF)}}, {ReportFailed, [5]int32{step, int32(unix.EBADF)}}}
	if got := reportsOf(t, s); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAChildHasNoOtherDescriptor(t *testing.T) {
	fd, err := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 50)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	s := new(Book).New()
	s.Report(1, []Arg{s.Call(unix.SYS_FCNTL, Int(fd), Int(unix.F_GETFD)).AllowAny().Result()})
	if got := reportsOf(t, s); len(got) != 1 || got[0].Values[0] != -int32(unix.EBADF) {
		t.Errorf("got %v, want EBADF", got)
	}
}

func TestAScriptMustFitTheArena(t *testing.T) {
	s := new(Book).New()
	s.Data(make([]byte, ArenaSize+1))
	if _, err := s.Assemble(); err == nil {
		t.Error("it was assembled")
	}
}
