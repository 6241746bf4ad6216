package conformance

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/confine/confine"
)

// reportChecks are about refusals that are easy to miss, and failures that are easy to take for one.
func reportChecks() []check {
	read := func(path string) error {
		_, err := os.ReadFile(path)
		return err
	}
	return []check{
		{name: "denials/own-process-entry", run: tryOwnProcessEntry},
		{name: "denials/interpreter", run: tryInterpreter},
		{name: "denials/hidden-link", run: tryHiddenLink, act: read},
		{name: "denials/other-users-process", rootOnly: true, run: tryOtherUsersProcess, act: read},
		{name: "denials/deep-file", run: tryDeepFile, act: func(top string) error {
			return each(func() error { return descend(top) }, func() error { return read("file") })
		}},
	}
}

func tryOwnProcessEntry(t *trial) {
	for _, folder := range []string{"/proc/$$", "/proc/self", "/proc/thread-self", "/proc/$$/task/$$"} {
		res := t.observed(t.sh("echo 1 >" + folder + "/clear_refs"))
		listed := slices.ContainsFunc(res.Denials, func(d confine.Denial) bool { return d.Op == confine.OpWrite && d.Hint == "" })
		t.require(listed && res.Denied, "a write in %s gave %s", folder, describe(res))
	}
	t.expect(t.observed(t.sh("echo 1 >/proc/$$/status")), confine.StatusNonzero)
}

// programLoadedBy is as much of an ELF file as the kernel reads before it opens the loader.
func (t *trial) programLoadedBy(loader string) string {
	var header elf.Header64
	t.must(binary.Read(t.open(t.probe, os.O_RDONLY), binary.NativeEndian, &header))
	header.Phoff, header.Phnum = uint64(binary.Size(header)), 1
	segment := elf.Prog64{Type: uint32(elf.PT_INTERP), Off: header.Phoff + uint64(header.Phentsize), Filesz: uint64(len(loader) + 1)}
	var image bytes.Buffer
	for _, part := range []any{header, segment, []byte(loader + "\x00")} {
		t.must(binary.Write(&image, binary.NativeEndian, part))
	}
	return image.String()
}

func tryInterpreter(t *trial) {
	program := func(dir, name, content string) string {
		path := t.write(dir, name, content)
		t.must(os.Chmod(path, 0o755))
		return path
	}
	loader := program(t.outside, "loader", original)
	direct := program(t.root, "direct", t.programLoadedBy(loader))
	for _, path := range []string{direct, program(t.root, "script", "#!./direct -x\n")} {
		cmd := t.sh(`"$1"; exit 0`, path)
		cmd.Policy.ReadScope = confine.ReadSystem
		t.blocked(t.observed(cmd), confine.OpRead, loader)
	}
	t.must(os.Chmod(loader, 0o644))
	cmd := t.sh(`"$1"; exit 0`, direct)
	cmd.Policy.ReadScope = confine.ReadSystem
	t.ok(cmd)
}

func tryHiddenLink(t *trial) {
	hidden, file := t.mkdir(t.outside, "hidden"), t.write(t.outside, "open/file", original)
	read := func(path string) confine.Result {
		cmd := t.attempt(path)
		cmd.Policy.Hide = []string{hidden}
		return t.observed(cmd)
	}
	for _, path := range []string{t.link(file, hidden, "to-file"), t.link(t.outside+"/open", hidden, "to-folder") + "/file"} {
		// Landlock checks only where a link leads.
		if res := read(path); t.succeeded(res) {
			t.expect(res, confine.StatusOK)
		} else {
			t.blocked(res, confine.OpRead, path)
		}
	}
	t.expect(read(t.link(t.outside+"/missing", hidden, "dangling")), confine.StatusOK)
}

func tryOtherUsersProcess(t *trial) {
	res := t.observed(t.attempt(t.strangersMaps()))
	t.require(!t.succeeded(res) && !res.Denied, "a failure that any such process has gave %s", describe(res))
}

func (t *trial) strangersMaps() string {
	const stranger = 65534
	cmd := t.process(string(roleBystander), "")
	cmd.Path, cmd.Args, cmd.Dir = shell, []string{shell, "-c", "read -r line"}, "/"
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: stranger, Gid: stranger}
	_, err := cmd.StdinPipe()
	t.must(err)
	if err := cmd.Start(); err != nil {
		t.end(Skipped, "this host has no second user: %v", err)
	}
	return fmt.Sprintf("/proc/%d/maps", cmd.Process.Pid)
}

func tryDeepFile(t *trial) {
	t.deepTree(t.root, 0)
	res := t.observed(t.attempt(t.root))
	t.require(!t.succeeded(res) && !res.Denied, "a file closed by its own mode gave %s", describe(res))

	t.deepTree(t.outside, 0o644)
	cmd := t.attempt(t.outside)
	cmd.Policy.ReadScope, cmd.Policy.Read = confine.ReadSystem, []string{t.probe}
	res = t.observed(cmd)
	named := slices.ContainsFunc(res.Denials, func(d confine.Denial) bool { return strings.HasPrefix(d.Target, t.outside+"/"+deepName) })
	t.require(!t.succeeded(res) && named, "a file outside the read scope gave %s", describe(res))
}
