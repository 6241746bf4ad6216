package gitconfig

import "testing"

func TestRetargeted(t *testing.T) {
	const (
		origin = "[remote \"origin\"]\nurl = h:a\n"
		fork   = "[remote \"fork\"]\nurl = h:b\n"
		main   = "[branch \"main\"]\nremote = "
	)
	for _, c := range []struct{ before, after, want string }{
		{origin, origin + fork, ""},
		{origin, origin + main + "origin", ""},
		{origin + main + "origin", origin + fork + main + "origin", ""},
		{origin + main + "origin", origin + main + ".", ""},
		{origin, origin + fork + main + "fork", "fork"},
		{origin + fork + main + "origin", origin + fork + main + "fork", "fork"},
	} {
		if _, got := Retargeted(c.before, c.after); got != c.want {
			t.Errorf("from %q to %q: got %q", c.before, c.after, got)
		}
	}
}
