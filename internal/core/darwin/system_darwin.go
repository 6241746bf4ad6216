package darwin

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

func init() { macOS().serve() }

// Run runs job until its command ends or end is done, and then ends its other processes.
func Run(end context.Context, job *Job) plan.Outcome { return macOS().run(end, job) }

func macOS() system {
	return system{launchers: []string{"/usr/bin/sandbox-exec", "/bin/sandbox-exec"}, processes: processes, environment: environment}
}

func processes() ([]process, error) {
	const zombie = 5 // SZOMB
	rows, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]process, len(rows))
	for i := range rows {
		row := &rows[i]
		pid := int(row.Proc.P_pid)
		table[i] = process{
			identity: identity{pid, row.Proc.P_starttime.Nano()},
			parent:   int(row.Eproc.Ppid), uid: int(row.Eproc.Pcred.P_ruid), zombie: row.Proc.P_stat == zombie,
		}
		// Zero is the kernel in the table, but the caller to getsid.
		if session, err := unix.Getsid(pid); err == nil && pid != 0 {
			table[i].session = session
		}
	}
	return table, err
}

func environment(pid int) []byte {
	text, _ := unix.SysctlRaw("kern.procargs2", pid) // A refusal leaves nothing to see.
	return text
}
