//go:build linux && full

package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestALargeDownloadTakesLittleMemory(t *testing.T) {
	const size, maxKB = 1 << 30, 64 << 10
	withSecret(t, func(p project, host string) {
		began := time.Now()
		run := p.hold(host, fmt.Sprintf(`curl -sS -H "X-Key: $TOKEN" 'https://%s/?size=%d' | wc -c; read _`, host, size))
		count, err := run.out.ReadString('\n')
		p.must(err)
		if count != fmt.Sprintln(size) {
			p.Errorf("the run got %s bytes", count)
		}
		for _, pid := range []int{run.supervisor.Pid, run.proxy} {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			p.must(err)
			_, rest, _ := strings.Cut(string(status), "VmHWM:")
			var peak int
			if _, err := fmt.Sscan(rest, &peak); err != nil || peak > maxKB {
				p.Errorf("process %d held %d kB: %v", pid, peak, err)
			}
			p.Logf("%d kB after %v", peak, time.Since(began))
		}
	})
}
