package session

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// peer is the process at the other end. No run should get that far, but each end makes sure.
//
// The socket's own credentials are not enough: the broker connects and listens for
// some runs, and confine relays a passed descriptor for any. So the process that
// they name must itself answer a challenge, with a descriptor, which no relay carries.
type peer struct {
	pid int
	// status was opened before the challenge went out. If it can be read after the
	// answer has come, the pid has meant one process throughout.
	status    int
	challenge uint64
}

func peerOf(c *conn) (*peer, error) {
	credentials, err := unix.GetsockoptUcred(descriptorOf(c.file), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return nil, err
	}
	if int(credentials.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("it belongs to user %d", credentials.Uid)
	}
	if self, _ := os.Readlink("/proc/self"); credentials.Pid == 0 || self != strconv.Itoa(os.Getpid()) { // No link is no match.
		return nil, errors.New("it is in another pid namespace, or /proc is")
	}
	status, err := unix.Open("/proc/"+strconv.Itoa(int(credentials.Pid))+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("inspect process %d: %w", credentials.Pid, err)
	}
	// The generator is ChaCha8, seeded by the kernel.
	return &peer{pid: int(credentials.Pid), status: status, challenge: rand.Uint64()}, nil
}

func (p *peer) close() { unix.Close(p.status) }

// sendAnswer sends a message that answers a challenge. Its last descriptor is only the proof that it can send one.
func sendAnswer(c *conn, message any, files ...*os.File) error {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return err
	}
	proof := os.NewFile(uintptr(fd), "proof")
	defer proof.Close()
	return c.send(message, append(files, proof)...)
}

// verify judges the message that sendAnswer sent, and takes the proof out of it.
func (p *peer) verify(answer uint64, got *parcel) error {
	if answer != p.challenge || got.sender != p.pid || len(got.files) == 0 {
		return errors.New("it speaks through another process")
	}
	last := len(got.files) - 1
	got.files[last].Close()
	got.files = got.files[:last]
	var status []byte
	for piece := make([]byte, 4096); ; {
		n, err := unix.Pread(p.status, piece, int64(len(status)))
		if err != nil {
			return fmt.Errorf("inspect process %d: %w", p.pid, err)
		}
		if status = append(status, piece[:n]...); n < len(piece) {
			break
		}
	}
	if mayBeConfined(string(status)) {
		return errors.New("it is confined")
	}
	return nil
}

// mayBeConfined judges a process by marks that no run can shed. Every run has a filter and
// no new privileges, and is either traced or in a pid namespace of its own.
func mayBeConfined(status string) bool {
	field := func(name string) string {
		_, rest, _ := strings.Cut(status, "\n"+name+":\t") // The kernel escapes a newline in a process's name.
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	if state := field("State"); state == "" || state[0] == 'Z' || state[0] == 'X' {
		return true // Its other threads may live on.
	}
	restricted := field("NoNewPrivs") != "0" && field("Seccomp") != "0"
	return restricted && (field("TracerPid") != "0" || strings.Contains(field("NSpid"), "\t"))
}
