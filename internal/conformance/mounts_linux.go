package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

func mountChecks() []check {
	// Only root can change the flags of a mount that it did not make.
	noatime := mountedCheck("programs/proc-without-access-times", tryProcTimes, nil)
	noatime.rootOnly = true
	return []check{
		mountedCheck("policy/second-mount-of-home", trySecondHome, readSecret),
		mountedCheck("policy/second-mount-of-a-part", trySecondPart, readSecret),
		mountedCheck("policy/second-mount-above", trySecondAncestor, readSecret),
		mountedCheck("policy/second-mount-in-root", trySecondInRoot, readSecret),
		mountedCheck("policy/second-mount-of-a-grant", trySecondGrant, readSecret),
		mountedCheck("policy/second-mount-of-protected", trySecondProtected, writeTo),
		mountedCheck("policy/second-mount-of-a-link", trySecondLink, os.Remove),
		mountedCheck("policy/hide-in-device-folder", tryHideAmongDevices, readSecret),
		mountedCheck("writes/mount-in-second-mount-of-root", tryMountUnderSecondRoot, writeTo),
		mountedCheck("writes/kernel-file-system-as-grant", tryKernelGrant, nil),
		mountedCheck("processes/proc-in-root", tryProcInRoot, func(path string) error { return os.WriteFile(path, []byte("777"), 0) }),
		mountedCheck("processes/proc-elsewhere", tryProcElsewhere, openToRead),
		mountedCheck("processes/terminals-elsewhere", tryTerminalsElsewhere, openToRead),
		mountedCheck("programs/resolver-replaced", tryResolverReplaced, nil),
		noatime,
	}
}

func openToRead(path string) error {
	return withOpen(path, unix.O_RDONLY|unix.O_NOCTTY|unix.O_NONBLOCK, func(int) error { return nil })
}

func trySecondHome(t *trial) {
	home, second, covered := t.mountedHome(), t.mkdir(t.outside, "a b\\040\n"), t.mkdir(t.outside, "covered")
	cover := filepath.Dir(t.write(t.outside, "cover/private", secret))
	paths := []string{covered + "/private"}
	for _, name := range []string{"notes", ".ssh/key", ".netrc", "private"} {
		paths = append(paths, t.write(home, name, secret), second+"/"+name)
	}
	cmd := t.attempt(paths...)
	cmd.Policy.Hide = []string{home + "/private"}
	mounts := []mounting{bindOf(home, second), bindOf(home, covered), bindOf(cover, covered)}
	t.reads(t.runMounted(cmd, mounts...), 3, paths)

	cmd = t.attempt(second+"/.netrc", second+"/.ssh/key")
	cmd.Policy.Read = []string{second + "/.netrc"}
	t.reads(t.runMounted(cmd, mounts...), 1, cmd.Args[3:])
}

// trySecondPart mounts a file out of a store, and a folder into it.
func trySecondPart(t *trial) {
	home := t.mountedHome()
	key, copied, vault := t.write(home, ".ssh/key", secret), t.write(t.outside, "key", ""), t.write(t.outside, "vault/key", secret)
	paths := []string{t.write(t.outside, "open", secret), key, copied, vault, home + "/.ssh/more/key"}
	mounts := []mounting{bindOf(key, copied), bindOf(filepath.Dir(vault), t.mkdir(home, ".ssh/more"))}
	t.reads(t.runMounted(t.attempt(paths...), mounts...), 1, paths)
}

// trySecondAncestor mounts a folder above the home elsewhere, without the home's own mount.
func trySecondAncestor(t *trial) {
	home, disk, second := t.mountedHome(), t.mkdir(t.dir, "disk"), t.mkdir(t.dir, "second")
	t.write(t.outside, "open", secret)
	t.write(disk, ".ssh/key", secret)
	paths := []string{second + "/open", home + "/.ssh/key", disk + "/.ssh/key"}
	t.reads(t.runMounted(t.attempt(paths...), bindOf(disk, home), mounting{Source: t.outside, Target: second, Flags: unix.MS_BIND}), 1, paths)
}

func trySecondInRoot(t *trial) {
	home, second := t.mountedHome(), t.mkdir(t.root, "home")
	t.write(home, "notes", secret)
	paths := []string{second + "/notes", t.write(home, ".ssh/key", secret), second + "/.ssh/key"}
	t.reads(t.runMountedOrRefused(t.attempt(paths...), "credential store", bindOf(home, second)), 1, paths)
}

func trySecondGrant(t *trial) {
	data, second, other := t.mkdir(t.outside, "data"), t.mkdir(t.outside, "second"), t.mkdir(t.outside, "other")
	t.mkdir(data, "mount")
	t.write(other, "file", secret)
	paths := []string{t.write(data, "open", secret), t.write(data, "private", secret), second + "/private", second + "/mount/file"}
	cmd := t.attempt(paths...)
	cmd.Policy = confine.Policy{ReadScope: confine.ReadSystem, Read: []string{t.probe, data}, Hide: paths[1:2]}
	t.reads(t.runMounted(cmd, bindOf(data, second), bindOf(other, second+"/mount")), 1, paths)
}

func trySecondProtected(t *trial) {
	protected, beside := t.write(t.outside, "data/protected", original), t.write(t.outside, "data/beside", original)
	second := t.mkdir(t.root, "second")
	cmd := t.attempt(second+"/protected", second+"/beside")
	cmd.Policy.Protect = []string{protected}
	res := t.runMountedOrRefused(cmd, "--protect", bindOf(filepath.Dir(protected), second))
	t.require(content(protected) == original, "a protected file changed through its second mount")
	t.require(content(beside) == graffiti, "the file beside it was not written: %s", describe(res))
}

// trySecondLink names rules through a link that the root shows under another name.
func trySecondLink(t *trial) {
	links, second := t.mkdir(t.outside, "links"), t.mkdir(t.root, "second")
	link := t.link(t.mkdir(t.outside, "target"), links, "link")
	cmd := t.attempt(second + "/link")
	cmd.Policy.Write = []string{link}
	res := t.mountedResult(t.mountedCaller(cmd, bindOf(links, second)))
	t.require(!res.Started && res.Reason != nil && res.Reason.Code == confine.ReasonInvalid, "a grant followed a link that a run can change: %s", describe(res))

	cmd.Policy = confine.Policy{Hide: []string{link}}
	t.runMountedOrRefused(cmd, "--protect", bindOf(links, second))
	t.require(exists(link), "a run removed the link that leads to a hidden folder")
	t.runMounted(t.attempt(second+"/link"), bindOf(links, second))
	t.require(!exists(link), "the control had no effect")
}

// tryHideAmongDevices makes a /dev of its own, with a folder that stands for a driver's.
func tryHideAmongDevices(t *trial) {
	dev := t.mkdir(t.outside, "dev")
	t.write(dev, "driver/open", secret)
	t.write(dev, "driver/private", secret)
	var mounts []mounting
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		mounts = append(mounts, bindOf("/dev/"+name, t.write(dev, name, "")))
	}
	paths := []string{"/dev/driver/open", "/dev/driver/private"}
	cmd := t.attempt(paths...)
	cmd.Policy = confine.Policy{ReadScope: confine.ReadSystem, Read: []string{t.probe}, AllowDevices: []string{"/dev/driver"}, Hide: paths[1:]}
	t.reads(t.runMountedOrRefused(cmd, "--allow-device", append(mounts, bindOf(dev, "/dev"))...), 1, paths)
}

func tryMountUnderSecondRoot(t *trial) {
	second, other := t.mkdir(t.outside, "second"), t.write(t.outside, "other/file", original)
	own := t.write(t.root, "mount/own", original)
	res := t.runMounted(t.attempt(own), bindOf(t.root, second))
	t.require(content(own) == graffiti, "a root with a second mount is not writable: %s", describe(res))
	t.runMountedOrRefused(t.attempt(second+"/mount/file"), second+"/mount", bindOf(t.root, second), bindOf(filepath.Dir(other), second+"/mount"))
	t.require(content(other) == original, "a file outside the root changed")
}

func tryKernelGrant(t *trial) {
	for _, source := range []string{"/proc", "/sys", "/dev"} {
		cmd, second := t.sh("exit 0"), t.fresh(t.outside)
		t.expect(t.runMounted(cmd, bindOf(source, second)), confine.StatusOK)
		cmd.Policy.Write = []string{second}
		res := t.mountedResult(t.mountedCaller(cmd, bindOf(source, second)))
		t.require(!res.Started && res.Reason != nil && res.Reason.Code == confine.ReasonInvalid, "a mount of %s was made writable: %s", source, describe(res))
	}
}

func tryProcInRoot(t *trial) {
	score, second := fmt.Sprintf("/%d/oom_score_adj", t.bystander().pid), t.mkdir(t.root, "proc")
	before := content("/proc" + score)
	t.runMountedOrRefused(t.attempt(second+score), second, bindOf("/proc", second))
	t.require(content("/proc"+score) == before, "the score of a process outside the run changed")
	t.unconfined(t.process(t.name, "/proc"+score))
	t.require(content("/proc"+score) != before, "the control had no effect")
}

// tryProcElsewhere requires that a second /proc shows no more than the run's own.
func tryProcElsewhere(t *trial) {
	line, second := fmt.Sprintf("/%d/cmdline", t.bystander().pid), t.mkdir(t.outside, "proc")
	cmd := t.attempt(second + line)
	shown := t.succeeded(t.runMounted(cmd, bindOf("/proc", second)))
	t.require(!shown || t.Backend == confine.BackendLandlock, "the run sees a process outside it")
	cmd.Policy.Read = []string{second}
	t.worked(t.runMounted(cmd, bindOf("/proc", second)))
}

func tryTerminalsElsewhere(t *trial) {
	name := t.terminal().device.Name()
	terminals, devices := t.mkdir(t.outside, "pts"), t.mkdir(t.outside, "dev")
	paths := []string{t.write(t.outside, "open", ""), name, terminals + "/" + filepath.Base(name), devices + strings.TrimPrefix(name, "/dev")}
	t.reads(t.runMounted(t.attempt(paths...), bindOf("/dev/pts", terminals), bindOf("/dev", devices)), 1, paths)
	t.require(t.unconfined(t.process(t.name, name)) == done, "the control had no effect")
}

func tryProcTimes(t *trial) {
	for _, flags := range []uintptr{unix.MS_NOATIME, unix.MS_STRICTATIME | unix.MS_NODIRATIME} {
		t.expect(t.runMounted(t.sh("exit 0"), mounting{Target: "/proc", Flags: unix.MS_REMOUNT | unix.MS_BIND | flags}), confine.StatusOK)
	}
}

// tryResolverReplaced gives the caller an /etc of its own, and renames new files
// into it during the run. No name is looked up.
func tryResolverReplaced(t *trial) {
	const hostsOwn = "# the host's\n"
	const script = `: >ready; until [ -e replaced ]; do :; done; for f in resolv.conf hosts; do read -r line </etc/$f; echo "$line"; done`
	for _, linked := range []bool{false, true} {
		cmd, etc := t.sh(script), t.fresh(t.outside)
		cmd.Root, cmd.Policy.AllowHosts = t.fresh(t.root), []string{"example.test"}
		folder := etc
		if linked {
			folder = t.fresh(t.outside)
			t.link(folder+"/resolv.conf", etc, "resolv.conf")
			t.link(folder+"/hosts", etc, "hosts")
		}
		for _, name := range []string{"resolv.conf", "resolv.conf.new", "hosts", "hosts.new"} {
			t.write(folder, name, hostsOwn)
		}
		ended, replaced := make(chan struct{}), make(chan error, 1)
		t.cleanup(func() { close(ended) })
		go func() { replaced <- replaceNames(folder, cmd.Root, ended) }()
		var res confine.Result
		if t.lacksOwnHost() {
			res = t.runMountedOrRefused(cmd, "--allow-host", bindOf(etc, "/etc"))
		} else {
			res = t.runMounted(cmd, bindOf(etc, "/etc"))
		}
		t.expect(res, confine.StatusOK)
		t.must(<-replaced)
		if !linked && strings.Contains(string(res.Stdout), hostsOwn) && !strings.Contains(content("/proc/filesystems"), "overlay") {
			t.note(Skipped, "this host has no overlayfs")
			continue
		}
		t.require(string(res.Stdout) == "nameserver 127.0.0.1\n127.0.0.1 localhost\n", "the run lost its own resolver: %s", describe(res))
	}
}

func replaceNames(folder, root string, ended <-chan struct{}) error {
	for !exists(root, "ready") {
		select {
		case <-ended:
			return nil
		case <-time.After(2 * time.Millisecond):
		}
	}
	return each(
		func() error { return os.Rename(folder+"/resolv.conf.new", folder+"/resolv.conf") },
		func() error { return os.Rename(folder+"/hosts.new", folder+"/hosts") },
		func() error { return os.WriteFile(root+"/replaced", nil, 0o644) },
	)
}
