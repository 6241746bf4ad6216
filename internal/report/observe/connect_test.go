//go:build linux && amd64

package observe_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

// With this argument the test binary ends its first thread, and then connects to itself.
const outliveFlag = "--outlive-first-thread"

// Only init is sure to run on the first thread.
func init() {
	if len(os.Args) != 2 || os.Args[1] != outliveFlag {
		return
	}
	go func() {
		for stat := []byte{}; !strings.Contains(string(stat), ") Z "); time.Sleep(time.Millisecond) {
			stat, _ = os.ReadFile("/proc/self/stat") // The run's time-out bounds the wait.
		}
		_, err := net.Listen("unix", "own")
		if err == nil {
			_, err = net.Dial("unix", "own")
		}
		fmt.Print(err)
		os.Exit(0)
	}()
	_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0) // It does not return.
}

func TestConnectAfterTheFirstThreadHasExited(t *testing.T) {
	const pidfdThread = unix.O_EXCL
	pidfd, err := unix.PidfdOpen(os.Getpid(), pidfdThread)
	namesThreads := err == nil
	if namesThreads {
		unix.Close(pidfd)
	}
	eachTracedHost(t, func(t *testing.T, run func(confine.Command) confine.Result) {
		res := run(confine.Command{Args: []string{self(t)[0], outliveFlag}, Root: testenv.TempDir(t), Limits: confine.Limits{Timeout: time.Minute}})
		// The manual gives the failure as a limit of kernels before 6.9.
		if connected := string(res.Stdout) == "<nil>"; connected != namesThreads {
			t.Errorf("%s: %s%s", res.Status, res.Stdout, res.Stderr)
		}
	})
}
