//go:build unix

package backend

import (
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/testenv"
)

func userspaceRequest(t *testing.T, spec resolve.Spec) *resolve.Request {
	t.Helper()
	spec.Args = []string{"true"}
	if spec.Root == "" {
		spec.Root = testenv.TempDir(t)
	}
	req, failure := resolve.Resolve(spec)
	if failure != nil {
		t.Fatal(failure)
	}
	return req
}

func TestUserspaceDeclaresWhatItCannotEnforce(t *testing.T) {
	always := []plan.Feature{plan.TreeKill, plan.DenialReports, plan.UnixSockets}
	for limits, more := range map[plan.Limits][]plan.Feature{
		{FileSize: 1, OpenFiles: 1}:                    nil,
		{Procs: 1, CPU: 1, Memory: 1, AddressSpace: 1}: {plan.MaxProcs, plan.MaxCPU, plan.MaxMemory, plan.MaxAddressSpace},
	} {
		p, failure := Userspace(userspaceRequest(t, resolve.Spec{Limits: limits, Observe: true}), Host{})
		if failure != nil {
			t.Fatal(failure)
		}
		if !slices.Equal(p.Unsupported, slices.Concat(always, more)) || p.Guards.Trace || p.View.CanWrite(p.Canary) || p.Canary == "" {
			t.Errorf("with %+v: got %+v", limits, p)
		}
	}
}

func TestUserspaceReadsAndNetwork(t *testing.T) {
	granted := testenv.TempDir(t)
	for _, wide := range []bool{false, true} {
		p, failure := Userspace(userspaceRequest(t, resolve.Spec{SystemReads: !wide, AllowNetwork: wide, Read: []string{granted}}), Host{})
		if failure != nil {
			t.Fatal(failure)
		}
		if s := p.Seatbelt; s.HostNetwork != wide || slices.Contains(s.Readable, "/") != wide || !plan.WithinAny(granted, s.Readable) {
			t.Errorf("got %+v", s)
		}
	}
}

func TestUserspaceRefusesByName(t *testing.T) {
	for name, spoil := range map[string]func(*resolve.Request, *Host){
		"--ask":         func(r *resolve.Request, _ *Host) { r.Network.Ask = true },
		"--publish":     func(r *resolve.Request, _ *Host) { r.Network.Publish = []uint16{80} },
		"--private-tmp": func(r *resolve.Request, _ *Host) { r.PrivateTmp = true },
		"--overlay":     func(r *resolve.Request, _ *Host) { r.Layer.Copy = "/copy" },
		"--allow-device": func(r *resolve.Request, _ *Host) {
			r.GrantedDevices = []resolve.Path{{Name: "/dev/disk0", Type: plan.Device}}
		},
		"root":   func(_ *resolve.Request, h *Host) { h.Root = true },
		"canary": func(r *resolve.Request, _ *Host) { r.Outside = nil },
	} {
		req, host := userspaceRequest(t, resolve.Spec{}), Host{}
		spoil(req, &host)
		if p, failure := Userspace(req, host); p != nil || failure == nil || !strings.Contains(failure.Message, name) {
			t.Errorf("%s: got %+v", name, failure)
		}
	}
}
