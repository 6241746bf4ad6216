//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os/exec"
	"time"

	"github.com/confine/confine"
)

func inSession(b bench) {
	sessions := map[string]*confine.Session{}
	for _, backend := range backends {
		run(exec.Command(b.confine, "start", "bench-"+backend, "--root", b.root, "--backend", backend))
		defer run(exec.Command(b.confine, "stop", "bench-"+backend))
		sessions[backend] = confine.Open(context.Background(), confine.Command{Root: b.root, Backend: confine.Backend(backend)})
		defer sessions[backend].Close()
	}
	b.compare("`confine exec S -- /bin/true` (bar: 0.7)", "bubblewrap", 8, inBursts(b.peer), func(backend string) contender {
		return inBursts(func() sample { return run(exec.Command(b.confine, "exec", "bench-"+backend, "--", "/bin/true")) })
	})
	b.compare("`Session.Run` of `/bin/true` (bar: 0.25)", "bubblewrap", 8, inBursts(b.peer), func(backend string) contender {
		return inBursts(func() sample {
			began := time.Now()
			if res := sessions[backend].Run(context.Background(), confine.Command{Args: []string{"/bin/true"}}); res.Status != confine.StatusOK {
				log.Panicf("%s: %s", res.Status, res.Stderr)
			}
			return timed(time.Since(began))
		})
	})
}

func idleSession(b bench) {
	run(exec.Command(b.confine, "start", "bench-idle", "--root", b.root))
	defer run(exec.Command(b.confine, "stop", "bench-idle"))
	out, err := exec.Command(b.confine, "ps", "--json").Output()
	check(err)
	var list struct {
		Sessions []struct {
			Name string
			PID  int
		}
	}
	check(json.Unmarshal(out, &list))
	for _, s := range list.Sessions {
		if s.Name == "bench-idle" {
			megabytes, cpu := atRest(s.PID)
			fmt.Printf("\nAn idle session holds %.1f MB of proportional set size (bar: 20), and uses %v of CPU in 3 s (bar: none).\n", megabytes, cpu)
		}
	}
}
