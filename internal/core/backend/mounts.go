package backend

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// layOut lists the mounts, outermost first.
func layOut(p *plan.Plan, req *resolve.Request, host Host) {
	l := layout{Request: req, writable: resolve.SetOf(req.Writable), carriedSet: resolve.PathSet{}, mounts: make([]plan.Mount, 0, 18+len(req.Hidden))}
	l.devices()
	for _, folder := range []string{"/dev/shm", "/tmp"} {
		if req.Covered(folder) && !resolve.Within(folder, req.Writable) {
			l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountTmpfs, Path: folder, Type: plan.Folder, Size: req.Limits.TmpfsSize()})
			p.View.Private = append(p.View.Private, folder)
		}
	}
	fresh := len(l.mounts)
	if req.NameFolder != "" {
		l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountOverlay, Path: req.NameFolder, Type: plan.Folder})
	}
	l.grants()
	l.restrictions(host)
	l.show()
	l.ownCopies()
	for _, file := range nameFiles(req, host) {
		if l.visible(file.found.Name) {
			l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountText, Path: file.found.Name, Type: file.found.Type, Text: file.Content})
		}
	}
	slices.SortStableFunc(l.mounts[fresh:], func(a, b plan.Mount) int { return cmp.Compare(len(a.Path), len(b.Path)) })
	p.Mounts = l.mounts
	p.View.Hidden = slices.DeleteFunc(p.View.Hidden, func(r plan.Restriction) bool { return slices.Contains(p.View.Private, r.Path) })
}

type layout struct {
	*resolve.Request
	mounts []plan.Mount
	// carried are the host's paths that are mounted into a fresh file system.
	carried []resolve.Path
	// writable and carriedSet index Writable and carried.
	writable, carriedSet resolve.PathSet
}

func (l *layout) devices() {
	for _, name := range resolve.StandardDevices {
		l.carry(plan.MountDevice, resolve.Path{Name: name, Type: plan.Device})
	}
	for _, link := range [][2]string{
		{"/dev/fd", "/proc/self/fd"}, {"/dev/stdin", "/proc/self/fd/0"}, {"/dev/stdout", "/proc/self/fd/1"},
		{"/dev/stderr", "/proc/self/fd/2"}, {"/dev/ptmx", "pts/ptmx"},
	} {
		l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountLink, Path: link[0], Source: link[1]})
	}
	l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountTerminals, Path: "/dev/pts", Type: plan.Folder, Create: true})
	if l.Terminal != "" {
		l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountDevice, Path: "/dev/console", Type: plan.Device, Source: l.Terminal, Create: true})
	}
}

func (l *layout) grants() {
	for _, r := range resolve.Outermost(slices.Clone(l.Readable)) {
		// A FIFO would be open to writing there, under the rule for the private folder.
		private := plan.Within(path.Dir(r.Name), "/dev/shm") || l.PrivateTmp && plan.Within(path.Dir(r.Name), "/tmp")
		if private && r.Type != plan.Pipe && !l.writable.Holds(r.Name) {
			l.carry(plan.MountReadOnly, r)
		}
	}
	for _, w := range l.Writable {
		l.carry(plan.MountWritable, w)
	}
	for _, socket := range l.GrantedSockets {
		if l.Covered(socket.Name) && !l.writable.Holds(socket.Name) {
			l.carry(plan.MountReadOnly, socket)
		}
	}
	for _, device := range l.GrantedDevices {
		l.carry(plan.MountDevice, device)
	}
}

// carry mounts a path of the host's at its own name.
func (l *layout) carry(kind plan.MountKind, p resolve.Path) {
	m := plan.Mount{Kind: kind, Path: p.Name, Type: p.Type, Source: p.Name, Create: !l.visible(p.Name)}
	for folder := path.Dir(p.Name); m.Create && path.Dir(folder) != "/"; folder = path.Dir(folder) {
		m.Make = slices.Insert(m.Make, 0, folder)
	}
	l.mounts, l.carried = append(l.mounts, m), append(l.carried, p)
	l.carriedSet[p.Name] = true
}

// visible reports whether the run sees the host's name.
func (l *layout) visible(name string) bool { return !l.Covered(name) || l.carriedSet.Holds(name) }

func (l *layout) restrictions(host Host) {
	pinned := map[string]bool{}
	// pin keeps a restriction from being moved away with a folder above it.
	pin := func(name string) {
		for folder := path.Dir(name); l.writable.Holds(path.Dir(folder)) && !pinned[folder]; folder = path.Dir(folder) {
			pinned[folder] = true
			l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountPin, Path: folder, Type: plan.Folder})
		}
	}
	for _, r := range l.Protected {
		pin(r.Name)
		l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountProtect, Path: r.Name, Type: r.Type})
	}
	// Under SystemReads, Landlock closes whatever none of these opens.
	var granted resolve.FileSet
	if l.SystemReads {
		granted = l.Mounts.SetOf(slices.Concat(l.Readable, l.carried)...)
	}
	for _, r := range l.Hidden {
		if l.visible(r.Name) && (!l.SystemReads || granted.Covers(r.Name)) {
			pin(r.Name)
			l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountMask, Path: r.Name, Type: r.Type, Entries: outline(host, r.Path, "")})
		}
	}
}

// outline lists the names near the top of a hidden path, starting with itself.
func outline(host Host, top resolve.Path, name string) []plan.Entry {
	const maxDepth, maxEntries = 2, 64
	out := []plan.Entry{{Name: name, Type: top.Type, Sealed: true}}
	if top.Type != plan.Folder || strings.Count(name, "/") == maxDepth {
		return out
	}
	entries, whole := host.List(top.Name, maxEntries)
	out[0].Sealed = !whole
	if !whole {
		return out
	}
	for _, entry := range entries {
		inner := outline(host, resolve.Path{Name: top.Name + "/" + entry.Name, Type: entry.Type}, name+"/"+entry.Name)
		if len(out)+len(inner) > maxEntries {
			inner = inner[:1]
			inner[0].Sealed = true
		}
		out = append(out, inner...)
	}
	return out
}
