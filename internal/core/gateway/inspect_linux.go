package gateway

import (
	"context"
	"net"
)

// connect makes the far end of a connection that the run has made to a granted destination.
func (o Outlet) connect(ctx context.Context, grants Grants, to Host, inspector Inspector) (stream, error) {
	var hosts []Host
	if inspector != nil {
		for _, w := range inspector.Watched() {
			if o.mayReach(ctx, to, w) {
				hosts = append(hosts, w.Host)
			}
		}
	}
	if len(hosts) == 0 {
		return o.router.dialUnder(ctx, grants, to)
	}
	conn, err := inspector.Accept(hosts, o)
	if err != nil {
		return nil, err
	}
	return inspected{conn}, nil
}

// inspected is a connection to an inspector.
type inspected struct{ *net.UnixConn }

// SetLinger does nothing, as HTTP tells a cut-off message from a whole one by itself.
func (inspected) SetLinger(int) error { return nil }
