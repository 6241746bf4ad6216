package hint

import (
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// agentAdvice mentions --ssh-agent where ssh was refused what that flag
// replaces. It is never the hint, since it lets the command log in as the caller.
func (l *List) agentAdvice(d plan.Denial) Why {
	const advice = "; if the command may log in as you, --ssh-agent lends it your agent and not your keys"
	if d.Tolerated || !path.IsAbs(d.Target) || len(d.Target) > maxPath {
		return ""
	}
	folder, name := path.Split(d.Target)
	ofSSH := name == "config" || strings.HasPrefix(name, "id_") || strings.HasPrefix(name, "known_hosts")
	inFolder := func(home string) bool { return slices.Contains(l.names(home+"/.ssh"), path.Clean(folder)) }
	switch {
	case d.Op == plan.OpRead && ofSSH && slices.ContainsFunc(l.Account.Homes, inFolder),
		d.Op == plan.OpConnect && slices.Contains(l.names(l.Account.Getenv("SSH_AUTH_SOCK")), d.Target):
		return advice
	}
	return ""
}
