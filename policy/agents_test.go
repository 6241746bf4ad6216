//go:build linux

package policy_test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/confine/confine"
	"github.com/confine/confine/policy"
)

func TestProjectModeGrantsNothingOfAnAgent(t *testing.T) {
	newHome(t)
	t.Setenv("OPENAI_API_KEY", "dummy-key")
	got := apply(t, confine.Command{Root: "root"}, policy.Project()).Policy
	if len(got.AllowHosts)+len(got.Secrets) > 0 {
		t.Errorf("hosts %q, secrets %q", got.AllowHosts, got.Secrets)
	}
}

func TestWhereAnAgentsKeyGoes(t *testing.T) {
	const key = "ANTHROPIC_API_KEY"
	for name, c := range map[string]struct {
		baseURL string
		cmd     confine.Command
		host    string
		secrets []string
	}{
		"the provider":     {host: "api.anthropic.com:443", secrets: []string{key + "@api.anthropic.com:443"}},
		"a gateway":        {baseURL: " HTTPS://gw.example:8443/v1\n", host: "gw.example:8443", secrets: []string{key + "@gw.example:8443"}},
		"an address":       {baseURL: "https://[2001:db8::7]", host: "[2001:db8::7]:443", secrets: []string{key + "@[2001:db8::7]:443"}},
		"no TLS":           {baseURL: "http://gw.example", host: "gw.example:80"},
		"the run's URL":    {cmd: confine.Command{Env: []string{"ANTHROPIC_BASE_URL=https://gw.example"}}, host: "gw.example:443", secrets: []string{key + "@gw.example:443"}},
		"the run's key":    {cmd: confine.Command{Env: []string{key + "=other"}}, host: "api.anthropic.com:443"},
		"the run's secret": {cmd: confine.Command{Policy: confine.Policy{Secrets: []string{key + "@gw.example"}}}, host: "api.anthropic.com:443", secrets: []string{key + "@gw.example"}},
		"an open network":  {cmd: confine.Command{Policy: confine.Policy{AllowNetwork: true}}, host: "api.anthropic.com:443"},
	} {
		t.Run(name, func(t *testing.T) {
			newHome(t)
			t.Setenv(key, "dummy-key")
			t.Setenv("ANTHROPIC_BASE_URL", c.baseURL)
			got := apply(t, c.cmd, policy.Preset("claude-code"))
			if diff := cmp.Diff(c.secrets, got.Policy.Secrets); diff != "" {
				t.Error(diff)
			}
			if !slices.Contains(got.Policy.AllowHosts, c.host) || slices.Contains(got.Env, key+"=dummy-key") {
				t.Errorf("hosts %q, variables %q", got.Policy.AllowHosts, got.Env)
			}
		})
	}
}

func TestABadBaseURLIsRefusedAndNotQuoted(t *testing.T) {
	newHome(t)
	for _, address := range []string{"gw.example", "ftp://gw.example", "https://*.gw.example", "https://me:pw@gw.example", "https://gw.example?key=pw", "https://gw.example:x"} {
		t.Setenv("OPENAI_BASE_URL", address)
		if err := policy.Apply(&confine.Command{}, policy.Preset("codex")); err == nil || strings.Contains(err.Error(), "gw.example") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestCodexsProviderFollowsTheKey(t *testing.T) {
	dir := newHome(t)
	var path string
	settings := func() string {
		path = apply(t, confine.Command{Root: "root"}, policy.Preset("codex")).Policy.Write[0] + "/config.toml"
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	own := "model = \"mine\"\r\n" + settings()
	write(t, path, own)

	t.Setenv("OPENAI_API_KEY", "dummy-key")
	if got := settings(); !strings.Contains(got, `env_key = "OPENAI_API_KEY"`) || !strings.HasSuffix(got, own) || got != settings() {
		t.Errorf("with a key:\n%s", got)
	}
	t.Setenv("OPENAI_API_KEY", "")
	if got := settings(); got != own {
		t.Errorf("with the key gone:\n%s", got)
	}

	t.Setenv("OPENAI_API_KEY", "dummy-key")
	own = "notify = [\n['a', 'b']\n]\n'model_provider'='mine'\n[tui]\n"
	write(t, path, own)
	if got := settings(); got != own {
		t.Errorf("with a provider of the user's:\n%s", got)
	}

	// A byte order mark is valid only at the very start, and a profile's provider is not the default one.
	for _, saved := range []string{"\ufeffmodel = 'mine'\r\n", "[profiles.local]\r\nmodel_provider = 'mine'\r\n"} {
		write(t, path, saved)
		if got := settings(); !strings.HasSuffix(got, "\"OPENAI_API_KEY\" }\n"+strings.TrimPrefix(saved, "\ufeff")) {
			t.Errorf("%q became %q", saved, got)
		}
	}

	// What a run may leave in the file's place.
	write(t, "outside", "# private\n")
	os.Remove(path)
	link(t, path, dir+"/outside")
	if got := settings(); got != "# private\n" {
		t.Errorf("a link was followed:\n%s", got)
	}
	os.Remove(path)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	apply(t, confine.Command{Root: "root"}, policy.Preset("codex"))
}

func TestALinkedDotLocalIsNotAnAgentsInstallation(t *testing.T) {
	dir := newHome(t)
	program := dir + "/disk/bin/codex"
	write(t, program, "#!/bin/sh\n")
	if err := os.Chmod(program, 0o700); err != nil {
		t.Fatal(err)
	}
	link(t, os.Getenv("HOME")+"/.local", dir+"/disk")
	t.Setenv("PATH", os.Getenv("HOME")+"/.local/bin")
	read := apply(t, confine.Command{Root: "root"}, policy.Preset("codex")).Policy.Read
	if !slices.Contains(read, program) || slices.Contains(read, dir+"/disk") {
		t.Errorf("it may read %q", read)
	}
}
