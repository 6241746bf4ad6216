package darwin

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
)

// The tests run the supervisor, the keeper and the child for real. In place of
// sandbox-exec the test binary applies Landlock, so they show nothing about what
// macOS makes of a profile.

const standInName = "stand-in-"

// A flaw is what a stand-in gets wrong.
type flaw string

const (
	sound       flaw = "sound"
	openWrites  flaw = "open-writes"
	openNetwork flaw = "open-network"
	openSignals flaw = "open-signals"
	rejecting   flaw = "rejecting"
	stalling    flaw = "stalling"
)

func TestMain(m *testing.M) {
	if name, ok := strings.CutPrefix(filepath.Base(os.Args[0]), standInName); ok {
		fmt.Fprintln(os.Stderr, "stand-in:", standIn(flaw(name), os.Args[1:]))
		os.Exit(65)
	}
	linux().serve()
	os.Exit(m.Run())
}

func linux(launchers ...string) system {
	return system{launchers: launchers, processes: procTable, environment: func(pid int) []byte {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // A refusal leaves nothing to see.
		return text
	}}
}

func procTable() (table []process, err error) {
	names, err := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range names {
		stat, err := os.ReadFile(name)
		if err != nil {
			continue
		}
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		number := func(text string) int { return must(strconv.Atoi(text)) }
		table = append(table, process{
			identity: identity{number(filepath.Base(filepath.Dir(name))), int64(number(fields[19]))},
			parent:   number(fields[1]), session: number(fields[3]), zombie: fields[0] == "Z",
		})
	}
	return table, err
}

func needStandIn(t *testing.T) {
	const scopesABI = 6
	if abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 || abi < scopesABI {
		testenv.Skip(t, "the stand-in for sandbox-exec needs Landlock ABI %d", scopesABI)
	}
}

// standIn takes the profile's writable paths and ports, and ignores its restrictions.
func standIn(f flaw, args []string) error {
	runtime.LockOSThread()
	const write = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_MAKE_REG
	handled := unix.LandlockRulesetAttr{Handled_access_fs: write, Handled_access_net: unix.LANDLOCK_ACCESS_NET_CONNECT_TCP, Scoped: unix.LANDLOCK_SCOPE_SIGNAL}
	text, params := args[1], map[string]string{}
	for args = args[2:]; args[0] == "-D"; args = args[2:] {
		key, value, _ := strings.Cut(args[1], "=")
		params[key] = value
	}
	writable := []string{"/dev"}
	for _, found := range regexp.MustCompile(`\(allow [^(]*file-write\*[^(]*\(subpath \(param "(\w+)"`).FindAllStringSubmatch(text, -1) {
		writable = append(writable, params[found[1]])
	}
	switch {
	case f == rejecting:
		return fmt.Errorf("unbound variable in a profile of %d bytes", len(text))
	case f == stalling:
		time.Sleep(time.Minute)
	case f == openWrites:
		writable = []string{"/"}
	case f == openSignals:
		handled.Scoped = 0
	case f == openNetwork, strings.Contains(text, networkRules):
		handled.Handled_access_net = 0
	}
	check := func(result, _ uintptr, errno syscall.Errno) uintptr {
		if errno != 0 {
			panic(errno)
		}
		return result
	}
	ruleset := check(unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0))
	for _, path := range writable {
		rule := unix.LandlockPathBeneathAttr{Allowed_access: write, Parent_fd: int32(must(unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)))}
		check(unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0))
	}
	for _, found := range regexp.MustCompile(`"localhost:(\d+)"`).FindAllStringSubmatch(text, -1) {
		const portRule = 2
		rule := [2]uint64{handled.Handled_access_net, uint64(must(strconv.Atoi(found[1])))}
		check(unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, portRule, uintptr(unsafe.Pointer(&rule)), 0, 0, 0))
	}
	check(unix.Syscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0))
	check(unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0))
	return syscall.Exec(args[1], args[1:], os.Environ())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
