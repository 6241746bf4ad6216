package gateway

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
)

// The tests run in a world of their own: network and mount namespaces with no
// route out, where documentation addresses stand for other hosts.
const (
	worldVar   = "GATEWAY_TEST_WORLD"
	remote4    = "203.0.113.10"
	remote6    = "2001:db8::10"
	ownAddress = "192.0.2.1"
	// nameserver is the world's, which tests can listen as.
	nameserver = "203.0.113.53"
)

var worldFiles = map[string]string{
	"/etc/resolv.conf": "nameserver " + nameserver + "\nsearch .\noptions timeout:1 attempts:1\n",
	"/etc/hosts": "127.0.0.1 localhost inward.test\n::1 localhost\n" +
		remote4 + " allowed.test other.test a.wild.test\n" + remote6 + " six.test\n" + ownAddress + " own.test\n",
}

func TestMain(m *testing.M) {
	switch os.Getenv(worldVar) {
	case "":
		if code, ok := runInNewWorld(); ok {
			os.Exit(code)
		}
	case "new":
		if err := prepareWorld(); err != nil {
			fmt.Fprintln(os.Stderr, "no test network:", err)
			break
		}
		os.Setenv(worldVar, "ready")
	}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		os.Unsetenv(name)
	}
	os.Exit(m.Run())
}

func runInNewWorld() (code int, ok bool) {
	for _, arg := range os.Args {
		if arg == "-test.fuzzworker" {
			return 0, false
		}
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Args[0] = os.Args[0]
	cmd.Env = append(os.Environ(), worldVar+"=new")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "no test network:", err)
		return 0, false
	}
	_ = cmd.Wait() // The exit code tells all.
	return cmd.ProcessState.ExitCode(), true
}

func prepareWorld() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	// The files live in a tmpfs that goes with the namespace. Unlinked files
	// would not do, as nothing can be mounted over them.
	dir := "/dev/shm"
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, ""); err != nil {
		return err
	}
	for path, text := range worldFiles {
		source := filepath.Join(dir, filepath.Base(path))
		if err := errors.Join(os.WriteFile(source, []byte(text), 0o644), unix.Mount(source, path, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	here := Inside{Socket: unix.Socket}
	return errors.Join(
		raiseLoopback(),
		here.addAddress(netip.MustParsePrefix(ownAddress+"/32")),
		here.addLocalRoute(netip.MustParseAddr(remote4)),
		here.addLocalRoute(netip.MustParseAddr(remote6)),
		here.addLocalRoute(netip.MustParseAddr(nameserver)),
	)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

func needWorld(t testing.TB) {
	t.Helper()
	if os.Getenv(worldVar) != "ready" {
		testenv.Missing(t, "namespace", "this host gives the test no network namespace of its own")
	}
}
