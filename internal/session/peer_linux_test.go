package session

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
)

func connected(t *testing.T) (a, b *conn) {
	t.Helper()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	a, b = newConn(pair[0]), newConn(pair[1])
	t.Cleanup(a.close)
	t.Cleanup(b.close)
	return a, b
}

func TestWhoMayBeConfined(t *testing.T) {
	const free = "Name:\tx\nState:\tS (sleeping)\nTracerPid:\t0\nNSpid:\t7\nNoNewPrivs:\t0\nSeccomp:\t0\n"
	container := strings.NewReplacer("Privs:\t0", "Privs:\t1", "Seccomp:\t0", "Seccomp:\t2").Replace(free)
	for status, want := range map[string]bool{
		free: false, container: false, "": true,
		strings.Replace(free, "TracerPid:\t0", "TracerPid:\t5", 1):      false,
		strings.Replace(container, "TracerPid:\t0", "TracerPid:\t5", 1): true,
		strings.Replace(container, "NSpid:\t7", "NSpid:\t7\t2", 1):      true,
		strings.Replace(free, "S (sleeping)", "Z (zombie)", 1):          true,
	} {
		if mayBeConfined(status) != want {
			t.Errorf("%q: want %v", status, want)
		}
	}
}

func TestOnlyThePeerItselfCanAnswer(t *testing.T) {
	c, _ := connected(t)
	self, err := peerOf(c)
	if err != nil {
		t.Fatal(err)
	}
	defer self.close()
	verify := func(answer uint64, sender, files int) error {
		return self.verify(answer, &parcel{files: make([]*os.File, files), sender: sender})
	}
	if err := verify(self.challenge, os.Getpid(), 1); err != nil {
		t.Error(err)
	}
	for what, err := range map[string]error{
		"a wrong answer":  verify(self.challenge+1, os.Getpid(), 1),
		"another sender":  verify(self.challenge, os.Getppid(), 1),
		"a relayed reply": verify(self.challenge, os.Getpid(), 0),
	} {
		if err == nil {
			t.Errorf("%s was accepted", what)
		}
	}
}

func TestAnotherUserIsNoPeer(t *testing.T) {
	const unchanged = ^uintptr(0)
	runtime.LockOSThread() // The raw call changes this thread only.
	defer runtime.UnlockOSThread()
	own := uintptr(os.Geteuid())
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, own+1, unchanged); errno != 0 {
		testenv.Skip(t, "become another user: %v", errno)
	}
	c, _ := connected(t)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, own, unchanged); errno != 0 {
		t.Fatal(errno)
	}
	if _, err := peerOf(c); err == nil || !strings.Contains(err.Error(), "belongs to user") {
		t.Errorf("got %v", err)
	}
}

func TestAMessagePastTheLimitIsRefused(t *testing.T) {
	from, to := connected(t)
	to.limit = 8
	for _, text := range []string{"6bytes", "7 bytes"} {
		if err := from.send(text); err != nil {
			t.Fatal(err)
		}
		var got string
		if _, err := to.receive(&got); (err == nil) != (text == "6bytes") || err == nil && got != text {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}
