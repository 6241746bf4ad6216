package backend

import (
	"path"
	"slices"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// show mounts each shown file on the mask, or in the fresh file system, that covers it.
func (l *layout) show() {
	for _, file := range l.Shown {
		if !l.visible(file.Name) {
			l.carry(plan.MountReadOnly, resolve.Path{Name: file.Name, Type: plan.File})
			l.mounts[len(l.mounts)-1].Source = file.Source
			continue
		}
		for i := range l.mounts {
			switch mask := &l.mounts[i]; {
			case mask.Kind != plan.MountMask:
			case mask.Path == file.Name, mask.Path == file.Source:
				mask.Kind, mask.Source, mask.Entries = plan.MountReadOnly, file.Source, nil
			case mask.Path == path.Dir(file.Name):
				mask.Entries[0].Sealed = false
				if entry := "/" + path.Base(file.Name); !slices.ContainsFunc(mask.Entries, func(e plan.Entry) bool { return e.Name == entry }) {
					mask.Entries = append(mask.Entries, plan.Entry{Name: entry, Type: plan.File})
				}
				l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountReadOnly, Path: file.Name, Type: plan.File, Source: file.Source})
			}
		}
	}
}

// grantShown names each file twice, as a mask may cover its source, and its name may be a link.
func grantShown(p *plan.Plan, req *resolve.Request) {
	for _, file := range req.Shown {
		for _, name := range slices.Compact([]string{file.Name, file.Source}) {
			grantIfThere(p, resolve.Path{Name: name, Type: plan.File}, plan.Read)
		}
	}
}

// ownCopies lays a copy that the caller owns over each of OwnCopies.
func (l *layout) ownCopies() {
	for _, file := range l.OwnCopies {
		if l.visible(file.Path) && !l.writable.Holds(file.Path) && !resolve.Restricted(file.Path, l.Hidden) {
			l.mounts = append(l.mounts, plan.Mount{Kind: plan.MountText, Path: file.Path, Type: plan.File, Text: file.Content})
		}
	}
}
