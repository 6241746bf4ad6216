package backend

import (
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

func folderAt(name string) resolve.Path { return resolve.Path{Name: name, Type: plan.Folder} }

func plainRequest() *resolve.Request {
	return &resolve.Request{
		Spec:     resolve.Spec{Args: []string{"true"}, Root: "/p", Dir: "/p", Observe: true, ObserveReads: true, Limits: plan.Limits{Procs: 8}},
		Writable: []resolve.Path{folderAt("/p")}, Outside: []string{"/tmp"},
	}
}

func hostAt(abi int) Host {
	listings := map[string][]plan.Entry{
		"/":     {{Name: "bin", Type: plan.Link}, {Name: "dev", Type: plan.Folder}, {Name: "home", Type: plan.Folder}, {Name: "usr", Type: plan.Folder}},
		"/home": {{Name: "notes", Type: plan.File}, {Name: "secret", Type: plan.Folder}},
	}
	return Host{
		LandlockABI: abi, Privileges: []plan.Privilege{plan.MapToSelf}, ProcsByNamespace: true,
		List: func(folder string, _ int) ([]plan.Entry, bool) { return listings[folder], true },
	}
}

func TestWhatEachHostDeclares(t *testing.T) {
	type features = []plan.Feature
	for name, c := range map[string]struct {
		abi     int
		change  func(*Host)
		sockets plan.SocketMode
		want    features
	}{
		"a new kernel":        {9, func(*Host) {}, plan.SocketsLandlock, nil},
		"an old kernel":       {2, func(*Host) {}, plan.SocketsBrokered, nil},
		"no borrowing":        {4, func(h *Host) { h.NoBorrowing = true }, plan.SocketsClosed, features{plan.UnixSockets}},
		"no tracing":          {9, func(h *Host) { h.NoTracing = true }, plan.SocketsLandlock, features{plan.DenialReports}},
		"no tracing for root": {4, func(h *Host) { h.NoTracing, h.Root = true, true }, plan.SocketsClosed, features{plan.UnixSockets, plan.DenialReports, plan.MaxProcs}},
	} {
		host := hostAt(c.abi)
		c.change(&host)
		if p, failure := Namespace(plainRequest(), host); failure != nil || p.Guards.Sockets != c.sockets || !slices.Equal(p.Unsupported, c.want) {
			t.Errorf("%s: %+v, %+v", name, p, failure)
		}
	}
}

func TestEveryFolderAboveARestrictionIsPinnedFirst(t *testing.T) {
	req := plainRequest()
	req.Protected = []resolve.Restriction{{Path: resolve.Path{Name: "/p/a/b/file", Type: plan.File}}}
	p, _ := Namespace(req, hostAt(9))
	var got []string
	for _, m := range p.Mounts {
		if plan.Within(m.Path, "/p") {
			got = append(got, m.Path)
		}
	}
	if want := []string{"/p", "/p/a", "/p/a/b", "/p/a/b/file"}; !slices.Equal(got, want) {
		t.Errorf("mounted %v", got)
	}
}

func TestTheCanaryAvoidsWhatTheRunCovers(t *testing.T) {
	req := plainRequest()
	req.PrivateTmp, req.Outside = true, []string{"/tmp", "/var/tmp"}
	if p, _ := Namespace(req, hostAt(9)); !plan.Within(p.Canary, "/var/tmp") || p.CanaryByMount {
		t.Errorf("the canary is %s", p.Canary)
	}
	req.PrivateTmp, req.Outside = false, nil
	if p, _ := Namespace(req, hostAt(9)); !p.CanaryByMount {
		t.Error("a refusal by the folder's own mode would pass")
	}
	if _, failure := Landlock(req, hostAt(9)); failure == nil || failure.Code != plan.Canary {
		t.Errorf("got %+v", failure)
	}
}

func TestLandlockGrantsAroundWhatIsHidden(t *testing.T) {
	for _, builtin := range []bool{true, false} {
		req := plainRequest()
		req.Hidden = []resolve.Restriction{{Path: folderAt("/home/secret"), Builtin: builtin}}
		p, _ := Landlock(req, hostAt(4))
		granted := func(name string, access plan.Access) bool {
			return slices.ContainsFunc(p.Landlock.Rules, func(r plan.PathRule) bool { return plan.Within(name, r.Path) && r.Access&access != 0 })
		}
		for name, want := range map[string]bool{"/usr/x": true, "/home/notes": true, "/dev/null": true, "/home/secret/x": false, "/dev/sda": false} {
			if granted(name, plan.Read) != want {
				t.Errorf("reading %s: %t", name, !want)
			}
		}
		if granted("/home/secret", plan.List) != builtin {
			t.Errorf("listing the hidden folder (built in: %t): %t", builtin, !builtin)
		}
	}
}

func TestLandlockRefusesByNameWhatItCannotEnforce(t *testing.T) {
	for flag, ask := range map[string]func(*resolve.Request){
		"--observe off":  func(r *resolve.Request) { r.Observe = false },
		"--allow-host":   func(r *resolve.Request) { r.Network.Hosts = []string{"example.org"} },
		"--allow-port":   func(r *resolve.Request) { r.Network.Ports = []uint16{80} },
		"--publish":      func(r *resolve.Request) { r.Network.Publish = []uint16{80} },
		"--private-tmp":  func(r *resolve.Request) { r.PrivateTmp = true },
		"--overlay":      func(r *resolve.Request) { r.Layer.Copy = "/copy" },
		"--allow-device": func(r *resolve.Request) { r.GrantedDevices = []resolve.Path{{Name: "/dev/kvm", Type: plan.Device}} },
		"--hide /p/a":    func(r *resolve.Request) { r.Hidden = []resolve.Restriction{{Path: folderAt("/p/a")}} },
		"--protect /p/a": func(r *resolve.Request) { r.Protected = []resolve.Restriction{{Path: folderAt("/p/a")}} },
	} {
		req := plainRequest()
		ask(req)
		host := hostAt(9)
		if req.Network.Granted() {
			if p, failure := Landlock(req, host); failure != nil || !p.Guards.Loopback || !p.Guards.Offline {
				t.Errorf("%s, with a listener: %+v", flag, failure)
			}
			host.NoListener = true
		}
		if _, failure := Landlock(req, host); failure == nil || failure.Code != plan.Unavailable || !strings.Contains(failure.Message, flag) {
			t.Errorf("%s: %+v", flag, failure)
		}
		if _, failure := Namespace(req, hostAt(9)); failure != nil {
			t.Errorf("%s, with namespaces: %+v", flag, failure)
		}
	}
}

func TestTheFreshProcKeepsTheHostsAccessTimes(t *testing.T) {
	if got := accessTimes("rw,noatime,nodiratime"); got != (plan.AccessTimes{Never: true, NotFolders: true}) {
		t.Errorf("got %+v", got)
	}
}
