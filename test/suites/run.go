//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	insideFlag = "-inside"
	user       = 1234
	timeLimit  = 10 * time.Minute
)

// outcome is the names of the tests that passed, and what confine reported.
type outcome struct {
	passed  []string
	Status  string
	Denials []struct {
		Hint      string
		Tolerated bool
	}
}

func (o outcome) hints() string {
	var hints []string
	for _, d := range o.Denials {
		if !d.Tolerated && d.Hint != "" && !slices.Contains(hints, d.Hint) {
			hints = append(hints, d.Hint)
		}
	}
	return strings.Join(hints, " ")
}

// run runs a fresh copy of a suite, bare or on a backend.
func (w workspace) run(s suite, way string, flags ...string) outcome {
	homes, err := os.MkdirTemp(w.path(), "home-")
	check(err)
	defer os.RemoveAll(homes)
	output(exec.Command("sh", "-ec", `cd "$1"; chmod 755 .; mkdir user; cp "$2" confine; cp -a "$3" user/project; chown -hR "$4:$4" user`,
		"sh", homes, w.path("confine"), w.path("src", s.name), fmt.Sprint(user)))
	args := []string{"/bin/sh", "-c", s.test}
	if way != bare {
		confine := []string{"/home/confine", "run", "--backend", way, "--report", "/home/user/report.json"}
		args = slices.Concat(confine, flags, []string{"--"}, args)
	}
	cmd := exec.Command("/proc/self/exe", append([]string{insideFlag, homes}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:       true,
		Pdeathsig:    syscall.SIGKILL,
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS,
		Unshareflags: syscall.CLONE_NEWNS,
	}
	start := time.Now()
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		log.Fatalf("make namespaces: %v", err)
	}
	if len(flags) > 0 {
		way += "-hinted"
	}
	logName := w.path("logs", s.name+"."+way)
	check(os.WriteFile(logName+".log", text, 0o644))

	var result outcome
	for _, match := range regexp.MustCompile("(?m)"+s.pass).FindAllSubmatch(text, -1) {
		result.passed = append(result.passed, string(match[1]))
	}
	log.Printf("%s, %s: %d pass, exit status %d, %.0f s", s.name, way, len(result.passed), cmd.ProcessState.ExitCode(), time.Since(start).Seconds())
	if way == bare {
		return result
	}
	report, err := os.ReadFile(filepath.Join(homes, "user/report.json"))
	if err != nil {
		result.Status = "no report"
		return result
	}
	check(os.WriteFile(logName+".json", report, 0o644))
	check(json.Unmarshal(report, &result))
	return result
}

// isolate gives the user a name and a home, and replaces the places where a suite could meet the host's
// files, sockets, terminals or name servers.
const isolate = `
	cd "$1"
	ip link set lo up
	hostname suites
	echo "user:x:$2:$2::/home/user:/bin/sh" | cat - /etc/passwd >passwd
	echo "user:x:$2:" | cat - /etc/group >group
	printf '127.0.0.1 localhost suites\n::1 localhost\n' >hosts
	echo 'nameserver 127.0.0.1' >resolv.conf
	for file in passwd group hosts resolv.conf; do chmod 644 $file; mount --bind $file /etc/$file; done
	mount --bind . /home
	mount -t proc proc /proc
	mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts /dev/pts
	for dir in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o size=1g tmpfs $dir; done
	mount -t tmpfs -o mode=755 tmpfs /run`

// inside is the first process of the new namespaces. When it ends, so does all that the suite left running.
func inside(homes string, args []string) int {
	if os.Getpid() != 1 {
		log.Fatalf("%s is for this program's own use", insideFlag)
	}
	time.AfterFunc(timeLimit, func() { log.Fatalf("no end after %v", timeLimit) })
	output(exec.Command("sh", "-ec", isolate, "sh", homes, fmt.Sprint(user)))
	// The user owns the pipe, as in a shell, so that /dev/stdout can be opened.
	check(os.Stdout.Chown(user, user))
	child, err := os.StartProcess(args[0], args, &os.ProcAttr{
		Dir:   "/home/user/project",
		Env:   []string{"HOME=/home/user", "USER=user", "LOGNAME=user", "PATH=/usr/bin:/bin", "LANG=C.UTF-8"},
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: user, Gid: user}},
	})
	check(err)
	for {
		// Orphans are collected too, as tests wait for them to be gone.
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if !errors.Is(err, syscall.EINTR) {
			check(err)
		}
		if pid == child.Pid {
			return status.ExitStatus()
		}
	}
}
