//go:build linux || darwin

package darwin

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
)

// planWith uses name in every place where a plan has a path.
func planWith(name string) *plan.Plan {
	root := "/root/" + name
	return &plan.Plan{Sandbox: plan.Sandbox{
		View: plan.View{
			Writable: []string{root}, Sockets: []string{"/sockets/" + name},
			Protected: []plan.Restriction{{Path: root + "/a/protected"}}, Hidden: []plan.Restriction{{Path: root + "/hidden"}},
		},
		Seatbelt: plan.Seatbelt{Readable: []string{"/read/" + name}, Terminal: "/dev/" + name},
	}}
}

func FuzzNoPathEntersTheProfile(f *testing.F) {
	for _, name := range []string{
		`"))(allow default)(deny file-read* (literal "`, `back\`, "new\nline", "; comment", "#| block", "a=b", "-p", "-D x=y", "é,: 'x'", "\xff", "%s%d", ".*",
	} {
		f.Add(name)
	}
	plain := launchArgs(planWith("NAME"), "/bin/NAME", nil)
	f.Fuzz(func(t *testing.T, name string) {
		if strings.ContainsAny(name, "/\x00") || strings.Trim(name, ".") == "" {
			return
		}
		want := slices.Clone(plain)
		for i := 2; i < len(want); i++ {
			want[i] = strings.Replace(want[i], "NAME", name, 1)
		}
		if got := launchArgs(planWith(name), "/bin/"+name, nil); !slices.Equal(got, want) || strings.Contains(got[1], "NAME") {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

// rules returns the top-level forms of a profile, each on one line and with its parameters filled in.
func rules(t *testing.T, p *plan.Plan, ports ...uint16) (forms []string) {
	t.Helper()
	args := launchArgs(p, "/bin/confine", ports)
	if tail := args[len(args)-3:]; args[0] != "-p" || !slices.Equal(tail, []string{"--", "/bin/confine", childArg}) {
		t.Fatalf("the arguments are %q", args)
	}
	text := regexp.MustCompile(`(?m)^;.*$`).ReplaceAllString(args[1], "")
	for pair := range slices.Chunk(args[2:len(args)-3], 2) {
		key, value, _ := strings.Cut(pair[1], "=")
		use := `(param "` + key + `")`
		if pair[0] != "-D" || !strings.Contains(text, use) {
			t.Fatalf("%q is not a parameter in use", pair)
		}
		text = strings.ReplaceAll(text, use, `"`+value+`"`)
	}
	form := ""
	for word := range strings.FieldsSeq(text) {
		form += " " + word
		if strings.Count(form, "(") == strings.Count(form, ")") {
			forms, form = append(forms, form[1:]), ""
		}
	}
	if form != "" || strings.Contains(text, "(param") || !slices.Equal(forms[:2], []string{"(version 1)", "(deny default)"}) {
		t.Fatalf("the profile is malformed:\n%s", text)
	}
	return forms
}

func matching(forms []string, pattern string) []string {
	re := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(forms), func(form string) bool { return !re.MatchString(form) })
}

func operations(forms ...string) (names []string) {
	for _, form := range forms {
		head, _, _ := strings.Cut(form[1:len(form)-1], "(")
		names = append(names, strings.Fields(head)[1:]...)
	}
	return names
}

func TestRestrictionsOutrankEveryGrant(t *testing.T) {
	p := planWith("x")
	p.Seatbelt.HostNetwork = true
	forms := rules(t, p, 8080)
	for target, families := range map[string]string{
		"/root/x/a/protected":                `^file-(write|link)`,
		"/bin/confine":                       `^file-(write|link)`,
		"/root/x/hidden":                     `^file-|^process-exec`,
		"/System/Volumes/Data/root/x/hidden": `^file-|^process-exec`,
	} {
		refusal := matching(forms, `^\(deny .*\(subpath "`+target+`"\)`)
		if len(refusal) != 1 || len(matching(forms[slices.Index(forms, refusal[0]):], `^\(allow`)) > 0 {
			t.Fatalf("%s is not refused after the last grant: %q", target, refusal)
		}
		for _, allowed := range matching(operations(matching(forms, `^\(allow`)...), families) {
			if allowed != "file-read-metadata" && !slices.Contains(operations(refusal...), allowed) {
				t.Errorf("%s is allowed somewhere, and is not refused by name for %s", allowed, target)
			}
		}
	}
}

func TestOnlyWritablePathsAndTerminalsAreWritten(t *testing.T) {
	got := matching(rules(t, planWith("x")), `^\(allow [^(]*file-(write|link)`)
	for _, literal := range regexp.MustCompile(`"/[^"]*"`).FindAllString(strings.Join(got, " "), -1) {
		if !regexp.MustCompile(`^"(/root/x|/dev/(x|null|zero|u?random|tty|fd|ptmx))"$`).MatchString(literal) {
			t.Errorf("%s can be written", literal)
		}
	}
	if len(matching(got, `file-write\* file-link \(subpath "/root/x"\)`)) != 1 || len(matching(got, `^\([^(]*\)$`)) > 0 {
		t.Errorf("got %q", got)
	}
}

func TestReadScopes(t *testing.T) {
	p := &plan.Plan{Sandbox: plan.Sandbox{Seatbelt: plan.Seatbelt{Readable: []string{"/", "/System", "/dev/ttys001", "/usr"}}}}
	want := []string{
		`(allow file-read* file-clone (require-all (subpath "/") (require-not (subpath "/dev"))))`,
		`(allow file-read* file-clone (require-all (subpath "/System") (require-not (subpath "/System/Volumes/Data"))))`,
		`(allow file-read* file-clone (subpath "/usr"))`,
		`(allow file-read* file-clone (literal "/bin/confine"))`,
	}
	if got := matching(rules(t, p), `^\(allow [^(]*file-clone`); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := matching(rules(t, planWith("x")), `\(subpath "/"\)|^\(allow file-read\*\)`); len(got) > 0 {
		t.Errorf("with reads limited, the profile has %q", got)
	}
}

func TestTheWayToARestrictionIsPinned(t *testing.T) {
	got := pinned([]string{"/r", "/file"}, []string{"/r/a/b/c", "/r/a/d", "/rest/e", "/elsewhere"})
	if want := []string{"/file", "/r", "/r/a", "/r/a/b", "/r/a/b/c", "/r/a/d"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := matching(rules(t, planWith("x")), `^\(deny file-write-unlink file-write-create \(literal "/root/x/a"\)\)$`); len(got) != 1 {
		t.Errorf("the parent of a protected path has the rules %q", got)
	}
}

func TestNetworkRules(t *testing.T) {
	const reaching = `^\(allow [^(]*network|trustd|SystemConfiguration`
	if got := matching(rules(t, &plan.Plan{}), reaching); len(got) > 0 {
		t.Errorf("with no grant: %q", got)
	}
	want := []string{`(allow network-outbound (remote tcp "localhost:8080"))`, `(allow network-outbound (literal "/sockets/x"))`}
	if got := matching(rules(t, planWith("x"), 8080), reaching); !slices.Equal(got, want) {
		t.Errorf("with a port and a socket: %q", got)
	}
	open := matching(rules(t, &plan.Plan{Sandbox: plan.Sandbox{Seatbelt: plan.Seatbelt{HostNetwork: true}}}), reaching)
	if len(matching(open, `outbound \(remote ip "\*:\*"\)`)) != 1 || len(matching(open, `outbound.*\(local|unix-socket|network\*|^\([^(]*\)$`)) > 0 {
		t.Errorf("with the host's network: %q", open)
	}
}

func TestTypingIsRefusedByNumber(t *testing.T) {
	forms := rules(t, planWith("name"))
	if got := matching(forms, "ioctl-command"); !slices.Equal(got, []string{"(deny file-ioctl (ioctl-command 2147578994))"}) {
		t.Errorf("got %q, want a refusal of 0x80017472", got)
	}
}
