package proxy

import (
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
	"github.com/confine/confine/internal/secret"
)

// A program that is started as the proxy never reaches its own main.
func init() {
	secret.Linked = true
	if len(os.Args) == 1 && os.Args[0] == secret.ProcessName {
		_ = serve() // It ends when the supervisor does, and nobody is left to tell.
		os.Exit(0)
	}
}

func serve() error {
	// No core file, and no debugger of the same user, gets the values.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	control, err := wire.Open(secret.ControlFD)
	if err != nil {
		return err
	}
	if err := wire.Send(control, new(secret.ProcessName)); err != nil {
		return err
	}
	setup, _, err := wire.Receive[secret.Setup](control)
	if err != nil {
		return err
	}
	s, err := newServer(*setup, supervisor{control})
	if err != nil {
		return wire.Send(control, &secret.Ready{Problem: err.Error()})
	}
	if err := wire.Send(control, &secret.Ready{Authority: s.authority}); err != nil {
		return err
	}
	for {
		message, parcel, err := wire.Receive[secret.Connection](control)
		if err != nil {
			return err
		}
		if conn, err := connFrom(parcel); err == nil {
			go s.accept(conn, message.Sites)
		}
	}
}

func connFrom(parcel wire.Parcel) (net.Conn, error) {
	if len(parcel.FDs) != 1 {
		parcel.Close()
		return nil, errors.New("no connection came")
	}
	file := os.NewFile(uintptr(parcel.FDs[0]), "connection")
	defer file.Close()
	return net.FileConn(file)
}

// supervisor is the outside, as the process that started this one offers it.
type supervisor struct{ control *wire.Conn }

func (s supervisor) dial(ctx context.Context, site string) (net.Conn, error) {
	parcel, err := s.call(ctx, secret.Call{Dial: site})
	if err != nil {
		return nil, err
	}
	return connFrom(parcel)
}

func (s supervisor) deny(d plan.Denial) {
	_, _ = s.call(context.Background(), secret.Call{Denial: d}) // The request is refused all the same.
}

func (s supervisor) call(ctx context.Context, call secret.Call) (wire.Parcel, error) {
	pair, err := wire.Pair()
	if err != nil {
		return wire.Parcel{}, err
	}
	unsent := wire.Send(s.control, &call, pair[1])
	unix.Close(pair[1])
	replies, err := wire.Open(pair[0])
	if err != nil {
		return wire.Parcel{}, err
	}
	defer replies.Close()
	defer context.AfterFunc(ctx, replies.Close)()
	_, parcel, err := wire.Receive[secret.Reply](replies)
	return parcel, errors.Join(unsent, err)
}
