//go:build linux && (amd64 || arm64)

package launcher

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/wire"
)

// Client is a socket of the run's that has reached the gateway: a port, or an emulated stream's unix name.
type Client struct {
	Datagram bool
	Port     int
	Name     string
}

// tellHolders answers the order for the processes that hold a client.
func (r *run) tellHolders(fd int) {
	conn, err := wire.Open(fd)
	if err != nil {
		return // The supervisor sees it close.
	}
	defer conn.Close()
	if client, _, err := wire.Receive[Client](conn); err == nil {
		live, _ := r.watch.Tree()
		links := r.linksTo(client)
		holders := slices.DeleteFunc(slices.Clone(live), func(pid int) bool { return !holdsAny(pid, links) })
		_ = wire.Send(conn, &holders) // Nobody may be left to tell.
	}
}

// linksTo returns what /proc shows for a descriptor of each socket that may be the client.
func (r *run) linksTo(client *Client) (links []string) {
	add := func(inode any) { links = append(links, fmt.Sprintf("socket:[%v]", inode)) }
	if r.Plan.Guards.Loopback {
		for _, inode := range r.box.broker.Network().Clients(client.Port, client.Name) {
			add(inode)
		}
		return links
	}
	const local, inode = 1, 9 // columns
	tables, suffix := []string{"tcp", "tcp6"}, fmt.Sprintf(":%04X", client.Port)
	if client.Datagram {
		tables = []string{"udp", "udp6"}
	}
	for _, table := range tables {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", r.pid, table)) // Without it, no holder is known.
		for line := range strings.Lines(string(text)) {
			if row := strings.Fields(line); len(row) > inode && strings.HasSuffix(row[local], suffix) {
				add(row[inode])
			}
		}
	}
	return links
}

func holdsAny(pid int, links []string) bool {
	if len(links) == 0 {
		return false
	}
	folder := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(folder) // A process that has gone, or is closed to inspection, is no known holder.
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		link, _ := os.Readlink(folder + entry.Name())
		return slices.Contains(links, link)
	})
}
