//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestAChangeToASecondGroupIsNamedAndItsRemedyWorks(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Skip(t, "only root can give a process a second group")
	}
	needs.Backend(t, confine.BackendNamespace)
	needs.Backend(t, confine.BackendLandlock)
	chgrp := func(backend string) string {
		cmd := exec.CommandContext(t.Context(), testenv.Binary(t), "run", "--backend", backend, "--", "sh", "-c", "touch f; chgrp 2345 f; stat -c group=%g f")
		cmd.Dir = testenv.TempDir(t)
		cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + testenv.TempDir(t)}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{2345}}}
		out, _ := cmd.CombinedOutput() // Judged by what it prints.
		return string(out)
	}
	if out := chgrp("namespace"); !strings.Contains(out, "group=0") || !strings.Contains(out, "--backend landlock") {
		t.Errorf("namespace: %s", out)
	}
	if out := chgrp("landlock"); out != "group=2345\n" {
		t.Errorf("landlock: %s", out)
	}
}
