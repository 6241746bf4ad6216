package runflags

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/confine/confine"
)

func resolve(t *testing.T, opts Options, line string) (confine.Command, error) {
	t.Helper()
	set := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags := Register(set, opts)
	if err := set.Parse(strings.Fields(line)); err != nil {
		return confine.Command{}, err
	}
	return flags.Command()
}

func TestEveryFlagReachesItsField(t *testing.T) {
	got, err := resolve(t, Options{Root: true}, `--root r --dir d --env A=1,2 --scratch --write w --write w2 --read r --protect p --hide h
		--read-scope system --private-tmp --allow-device dev --allow-host a.example:8443 --allow-port 80 --publish 81 --allow-socket s
		--allow-network --timeout 1.5 --max-cpu 2m --max-memory 1.5g --max-procs 7 --max-file-size none --max-address-space 2G
		--max-open-files 9 --max-output 10 --max-total-output 11 --max-stack 1M --observe writes --tolerate /t/* --backend landlock --strict`)
	want := confine.Command{
		Root: "r", Dir: "d", Env: []string{"A=1,2"}, Backend: confine.BackendLandlock,
		Policy: confine.Policy{
			Write: []string{"w", "w2"}, Read: []string{"r"}, Protect: []string{"p"}, Hide: []string{"h"},
			ReadScope: confine.ReadSystem, Scratch: true, PrivateTmp: true, AllowNetwork: true,
			AllowHosts: []string{"a.example:8443"}, AllowPorts: []int{80}, Publish: []int{81},
			AllowSockets: []string{"s"}, AllowDevices: []string{"dev"},
			Observe: confine.ObserveWrites, Tolerate: []string{"/t/*"}, Strict: true,
		},
		Limits: confine.Limits{
			Timeout: 1500 * time.Millisecond, MaxCPU: 2 * time.Minute, MaxMemory: 3 << 29, MaxProcs: 7,
			MaxFileSize: confine.Unlimited, MaxAddressSpace: 2 << 30, MaxOpenFiles: 9, MaxOutput: 10, MaxTotalOutput: 11, MaxStack: 1 << 20,
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestDefaultsYieldToFlags(t *testing.T) {
	defaults := confine.Command{Policy: confine.Policy{Scratch: true, Hide: []string{"a"}}, Limits: confine.Limits{Timeout: time.Second, MaxProcs: 5}}
	got, err := resolve(t, Options{Defaults: defaults}, "--timeout 2 --hide b --scratch=false")
	want := confine.Command{Policy: confine.Policy{Hide: []string{"a", "b"}}, Limits: confine.Limits{Timeout: 2 * time.Second, MaxProcs: 5}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestAFileCannotSetWhatTheCommandDoesNotOffer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.toml")
	for text, refused := range map[string]bool{`root = "."`: true, `overlay = "o"`: true, `ask = true`: true, `json = true`: false} {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := resolve(t, Options{}, "--policy "+path); (err != nil) != refused {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestHelpNamesTheCommandsOwnReadScope(t *testing.T) {
	for scope, want := range map[confine.ReadScope]string{"": "credentials (default);", confine.ReadSystem: "grants (default)"} {
		set := pflag.NewFlagSet("test", pflag.ContinueOnError)
		Register(set, Options{Defaults: confine.Command{Policy: confine.Policy{ReadScope: scope}}})
		if got := set.Lookup("read-scope").Usage; !strings.Contains(got, want) || strings.Count(got, "default") != 1 {
			t.Errorf("with the scope %q, the help is %q", scope, got)
		}
	}
}
