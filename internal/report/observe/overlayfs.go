//go:build linux && (amd64 || arm64)

package observe

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/plan"
)

// renamesLowerFolder reports whether a call renames, within an overlayfs mount,
// a folder that the lower layer has. Without privilege, overlayfs answers EXDEV.
func (r *reporter) renamesLowerFolder(op *decode.FileOp) bool {
	from, to, root := op.Target.Path, op.NewName.Path, r.plan.Root
	if r.plan.Layer.Upper == "" || op.Effect != seccomp.Renames || !plan.Within(from, root) || !plan.Within(to, root) {
		return false
	}
	between := func(m plan.Mount) bool { return plan.Within(from, m.Path) != plan.Within(to, m.Path) }
	exchanges := op.FlagBits&unix.RENAME_EXCHANGE != 0
	return (r.isLowerFolder(from) || exchanges && r.isLowerFolder(to)) && !slices.ContainsFunc(r.plan.Mounts, between)
}

func (r *reporter) isLowerFolder(name string) bool {
	stat, found := decode.Lstat(cmp.Or(r.plan.Layer.Lower, r.plan.Root) + strings.TrimPrefix(name, r.plan.Root))
	return found && isFolder(stat)
}
