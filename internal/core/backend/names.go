package backend

import (
	"cmp"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// nameFile is one of the host's files about names, and what the run reads in its place.
type nameFile struct {
	plan.Text
	found resolve.Path
}

// nameFiles send the run's lookups to the gateway.
func nameFiles(req *resolve.Request, host Host) []nameFile {
	hosts := cmp.Or(req.LoopbackNames, "127.0.0.1 localhost\n::1 localhost\n") + "127.0.0.1 " + host.Name + "\n"
	resolver := "nameserver 127.0.0.1\n"
	if strings.Contains(host.Name, ".") {
		// Clients would try each name in the host's domain too, and with "search ." would ask
		// for it twice. A name in this domain does not exist, and is no denial.
		resolver += "search in-addr.arpa\n"
	}
	files := []nameFile{
		{plan.Text{Path: "/etc/resolv.conf", Content: resolver}, req.Resolver},
		{plan.Text{Path: "/etc/hosts", Content: hosts}, req.HostsFile},
	}
	return slices.DeleteFunc(files, func(f nameFile) bool {
		return f.found.Type != plan.File && f.found.Type != plan.Link || resolve.Restricted(f.found.Name, req.Hidden)
	})
}
