//go:build linux && (amd64 || arm64)

package setup

import (
	"cmp"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/plan"
)

const (
	inert    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = unix.MOUNT_ATTR_RDONLY | inert
	plain    = unix.MS_NOSUID | unix.MS_NODEV
	// staging is where stand-ins are made, before the run's /dev/shm covers it.
	staging = "/dev/shm"
)

// mount gives the reaper its view of the file tree. It returns a descriptor of
// each writable tmpfs, by which its use can be measured. One of the layer comes first, if the broker needs it.
func mount(s *forkvm.Script, p *plan.Sandbox) (kept []forkvm.Cell) {
	s.Isolating("make a mount namespace")
	s.Call(unix.SYS_UNSHARE, num(unix.CLONE_NEWNS|unix.CLONE_NEWUTS))
	s.Call(unix.SYS_MOUNT, num(0), s.Text("/"), num(0), num(unix.MS_REC|unix.MS_PRIVATE))
	coverRoot(s, p.Root, p.Layer)
	if p.View.AmendsLayer() {
		kept = append(kept, copyTree(s, p.Root, plan.Folder, inert))
	}

	// What must stay writable is copied before everything is made read-only.
	trees := make([]forkvm.Cell, len(p.Mounts))
	for i, m := range p.Mounts {
		trees[i] = copyFromHost(s, m)
	}
	s.Doing("make every mount read-only", "")
	s.Call(unix.SYS_MOUNT_SETATTR, cwd, s.Text("/"), num(unix.AT_RECURSIVE), s.Words(readOnly, 0, 0, 0), num(unix.MOUNT_ATTR_SIZE_VER0))

	s.Isolating("mount a fresh /proc")
	procFlags := plain | unix.MS_NOEXEC | timeFlags(p.ProcTimes)
	if !p.WritableProc {
		procFlags |= unix.MS_RDONLY
	}
	mountFresh(s, "proc", "/proc", procFlags, "hidepid=ptraceable")
	s.Doing("mount", "/dev")
	mountFresh(s, "tmpfs", "/dev", plain|unix.MS_NOEXEC, "mode=755,size=1m")
	s.Call(unix.SYS_MKDIRAT, cwd, s.Text(staging), num(0o755))
	for i, m := range p.Mounts {
		at := staging + "/" + strconv.Itoa(i)
		switch {
		case m.Kind == plan.MountMask, m.Kind == plan.MountText:
			trees[i] = standIn(s, m, at)
		case m.Kind == plan.MountReadOnly && m.Type == plan.Folder:
			trees[i] = readOnlyOverlay(s, m, trees[i], at)
		case m.Kind == plan.MountOverlay:
			overlayInPlace(s, m.Path, at)
		}
	}

	for i, m := range p.Mounts {
		if m.Kind != plan.MountOverlay {
			attach(s, m, trees[i])
		}
		if m.Kind == plan.MountTmpfs {
			kept = append(kept, openPath(s, m.Path, m.Type).Result())
		}
	}
	s.Doing("make read-only", "/dev")
	s.Call(unix.SYS_MOUNT_SETATTR, cwd, s.Text("/dev"), num(0), s.Words(readOnly, 0, 0, 0), num(unix.MOUNT_ATTR_SIZE_VER0))
	return kept
}

func timeFlags(times plan.AccessTimes) (flags num) {
	if times.Never {
		flags |= unix.MS_NOATIME
	}
	if times.Always {
		flags |= unix.MS_STRICTATIME
	}
	if times.NotFolders {
		flags |= unix.MS_NODIRATIME
	}
	return flags
}

// overlayInPlace gives a folder names of the run's own. It confines nothing, so
// a host without overlayfs goes on without it.
func overlayInPlace(s *forkvm.Script, folder, empty string) {
	s.Doing("make a read-only overlay of", folder)
	s.Call(unix.SYS_MKDIRAT, cwd, s.Text(empty), num(0o755))
	name := s.Text("overlay")
	s.Steady(true)
	s.Call(unix.SYS_MOUNT, name, s.Text(folder), name, num(plain|unix.MS_RDONLY), s.Text("lowerdir="+folder+":"+empty)).AllowAny()
	s.Steady(false)
}

// openPath opens a path that had no link in it when it was planned, and fails if it has one now.
func openPath(s *forkvm.Script, path string, kind plan.FileType) forkvm.Call {
	flags := uint64(unix.O_PATH | unix.O_CLOEXEC)
	if kind == plan.Link {
		flags |= unix.O_NOFOLLOW
	}
	return s.Call(unix.SYS_OPENAT2, cwd, s.Text(path), s.Words(flags, 0, unix.RESOLVE_NO_SYMLINKS), num(unix.SizeofOpenHow))
}

// copyTree returns a detached copy of the mounts at path, with attributes added.
func copyTree(s *forkvm.Script, path string, kind plan.FileType, attributes uint64) forkvm.Cell {
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	fd, empty := openPath(s, path, kind).Result(), s.Text("")
	tree := s.Call(unix.SYS_OPEN_TREE, fd, empty, num(unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|whole)).Result()
	s.Close(fd)
	s.Call(unix.SYS_MOUNT_SETATTR, tree, empty, num(whole), s.Words(attributes, 0, 0, 0), num(unix.MOUNT_ATTR_SIZE_VER0))
	return tree
}

func moveTree(s *forkvm.Script, tree forkvm.Cell, path string, kind plan.FileType) {
	onto, empty := openPath(s, path, kind).Result(), s.Text("")
	s.Call(unix.SYS_MOVE_MOUNT, tree, empty, onto, empty, num(unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
	s.Close(onto)
	s.Close(tree)
}

func mountFresh(s *forkvm.Script, kind, path string, flags num, options string) {
	name := s.Text(kind)
	s.Call(unix.SYS_MOUNT, name, s.Text(path), name, flags, s.Text(options))
}

func coverRoot(s *forkvm.Script, root string, layer plan.Layer) {
	switch {
	case layer.Copy != "":
		s.Doing("mount a copy over", root)
		moveTree(s, copyTree(s, layer.Copy, plan.Folder, inert), root, plan.Folder)
	case layer.Upper != "":
		// Descriptors stand for the folders, whose names may hold commas and colons.
		const first = 20
		s.Doing("mount an overlay over", root)
		for i, folder := range []string{cmp.Or(layer.Lower, root), layer.Upper, layer.Work} {
			s.Call(unix.SYS_DUP3, openPath(s, folder, plan.Folder).Result(), num(first+i), num(unix.O_CLOEXEC))
		}
		options := fmt.Sprintf("userxattr,lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d", first, first+1, first+2)
		onto := "/proc/self/fd/" + strconv.Itoa(first)
		if layer.Lower != "" {
			onto = root
			options += ",volatile" // Otherwise the end of each run syncs Upper's whole file system.
		}
		mountFresh(s, "overlay", onto, plain, options)
	}
}

func copyFromHost(s *forkvm.Script, m plan.Mount) forkvm.Cell {
	var attributes uint64
	switch m.Kind {
	case plan.MountWritable:
		attributes = inert
	case plan.MountReadOnly:
		attributes = readOnly
		if m.Type == plan.Folder {
			s.Doing("take", m.Source)
			return openPath(s, m.Source, m.Type).Result()
		}
	case plan.MountDevice:
		attributes = readOnly &^ unix.MOUNT_ATTR_NODEV // A device is still written to, but not chmodded.
	default:
		return 0
	}
	s.Doing("take", m.Source)
	return copyTree(s, m.Source, m.Type, attributes)
}

// standIn makes what covers a path. A masked folder cannot be listed, but holds
// unreadable files under the real names, so that a program gets as far as
// opening one and the refusal is seen.
func standIn(s *forkvm.Script, m plan.Mount, at string) forkvm.Cell {
	s.Doing("make a stand-in for", m.Path)
	if m.Kind == plan.MountText {
		writeFile(s, at, unix.O_CREAT, m.Text)
		return copyTree(s, at, plan.File, readOnly)
	}
	for _, entry := range m.Entries {
		switch name := s.Text(at + entry.Name); {
		case entry.Type != plan.Folder:
			s.Call(unix.SYS_MKNODAT, cwd, name, num(unix.S_IFREG))
		case entry.Sealed:
			s.Call(unix.SYS_MKDIRAT, cwd, name, num(0))
		default:
			s.Call(unix.SYS_MKDIRAT, cwd, name, num(0o111))
		}
	}
	return copyTree(s, at, m.Type, readOnly)
}

// readOnlyOverlay shows a folder of the host's through overlayfs, whose FIFOs lead
// nowhere. The folder goes inside a private one, where Landlock grants writing,
// and a read-only mount alone would leave them open.
func readOnlyOverlay(s *forkvm.Script, m plan.Mount, folder forkvm.Cell, at string) forkvm.Cell {
	s.Doing("make a read-only overlay of", m.Path)
	s.Call(unix.SYS_MKDIRAT, cwd, s.Text(at), num(0o755))
	s.Call(unix.SYS_FCHDIR, folder)
	mountFresh(s, "overlay", at, plain|unix.MS_RDONLY, "lowerdir=.:"+at)
	s.Call(unix.SYS_CHDIR, s.Text("/"))
	s.Close(folder)
	return copyTree(s, at, plan.Folder, readOnly)
}

func attach(s *forkvm.Script, m plan.Mount, tree forkvm.Cell) {
	s.Doing("mount", m.Path)
	for _, folder := range m.Make {
		s.Call(unix.SYS_MKDIRAT, cwd, s.Text(folder), num(0o755)).Allow(unix.EEXIST)
	}
	switch {
	case m.Kind == plan.MountLink:
		s.Call(unix.SYS_SYMLINKAT, s.Text(m.Source), cwd, s.Text(m.Path))
		return
	case m.Create && m.Type == plan.Folder:
		s.Call(unix.SYS_MKDIRAT, cwd, s.Text(m.Path), num(0o755)).Allow(unix.EEXIST)
	case m.Create:
		s.Call(unix.SYS_MKNODAT, cwd, s.Text(m.Path), num(unix.S_IFREG)).Allow(unix.EEXIST)
	}
	switch m.Kind {
	case plan.MountTmpfs:
		const page, fewestFiles = 4096, 1024
		mountFresh(s, "tmpfs", m.Path, plain, fmt.Sprintf("mode=1777,size=%d,nr_inodes=%d", m.Size, max(m.Size/page, fewestFiles)))
	case plan.MountTerminals:
		mountFresh(s, "devpts", m.Path, unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,max=256")
	case plan.MountPin:
		moveTree(s, copyTree(s, m.Path, m.Type, inert), m.Path, m.Type)
	case plan.MountProtect:
		moveTree(s, copyTree(s, m.Path, m.Type, readOnly), m.Path, m.Type)
	default:
		moveTree(s, tree, m.Path, m.Type)
	}
}
