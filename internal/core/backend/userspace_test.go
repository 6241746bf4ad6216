//go:build unix

package backend

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/testenv"
)

func userspaceRequest(t *testing.T, spec Spec) *Request {
	t.Helper()
	spec.Args = []string{"true"}
	if spec.Root == "" {
		spec.Root = testenv.TempDir(t)
	}
	req, failure := Resolve(spec)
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
		p, failure := Userspace(userspaceRequest(t, Spec{Limits: limits, Observe: true}), Host{})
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
		p, failure := Userspace(userspaceRequest(t, Spec{SystemReads: !wide, AllowNetwork: wide, Read: []string{granted}}), Host{})
		if failure != nil {
			t.Fatal(failure)
		}
		if s := p.Seatbelt; s.HostNetwork != wide || slices.Contains(s.Readable, "/") != wide || !plan.WithinAny(granted, s.Readable) {
			t.Errorf("got %+v", s)
		}
	}
}

func TestUserspaceRefusesByName(t *testing.T) {
	for name, spoil := range map[string]func(*Request, *Host){
		"--publish":      func(r *Request, _ *Host) { r.Network.Publish = []uint16{80} },
		"--private-tmp":  func(r *Request, _ *Host) { r.PrivateTmp = true },
		"--overlay":      func(r *Request, _ *Host) { r.Layer.Copy = "/copy" },
		"--allow-device": func(r *Request, _ *Host) { r.GrantedDevices = []Path{{"/dev/disk0", plan.Device}} },
		"root":           func(_ *Request, h *Host) { h.Root = true },
		"canary":         func(r *Request, _ *Host) { r.Outside = nil },
	} {
		req, host := userspaceRequest(t, Spec{}), Host{}
		spoil(req, &host)
		if p, failure := Userspace(req, host); p != nil || failure == nil || !strings.Contains(failure.Message, name) {
			t.Errorf("%s: got %+v", name, failure)
		}
	}
}

func TestUserspaceRefusesAPathThatTheDiskSpellsOtherwise(t *testing.T) {
	dir := testenv.TempDir(t)
	for _, name := range []string{"right", "WRONG"} {
		if err := os.Mkdir(dir+"/"+name, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	spell := strings.NewReplacer("/WRONG", "/wrong").Replace
	for _, name := range []string{dir + "/right", dir + "/WRONG"} {
		for _, spec := range []Spec{{Root: name}, {Write: []string{name}}, {Hide: []string{name}}, {Protect: []string{name + "/missing"}}, {PolicyFiles: []string{name + "/policy"}}} {
			if failure := checkSpelling(userspaceRequest(t, spec), spell); (failure != nil) != (spell(name) != name) {
				t.Errorf("%+v: got %+v", spec, failure)
			}
		}
	}
}
