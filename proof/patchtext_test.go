package proof

import (
	"bytes"
	"strings"
	"testing"
)

func TestOnlyTheDiffsOfAPatchReachGit(t *testing.T) {
	const (
		diff    = "diff --git a/x b/x\nindex 1..2 100644\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n"
		headers = "From: A <a@example.test>\nDate: Thu, 1 Jan 2026\nSubject: [PATCH] Mend\n\n"
		body    = "--- old\n+++ new\n\n" + diff + "---\n x | 2 +-\n 1 file changed, 1 insertion(+)\n\n" + diff
	)
	for name, row := range map[string]struct{ patch, want string }{
		"a diff":                {diff, diff},
		"a quoted diff":         {headers + body, diff},
		"a series from a list":  {strings.Repeat("From git@z Thu Jan  1 00:00:00 1970\nSubject: x\n\n"+body, 2), diff + diff},
		"mails joined by hand":  {headers + body + headers + body, diff + diff},
		"a mail with no diff":   {headers + "Nothing.\n", ""},
		"colours":               {"\x1b[1m" + strings.ReplaceAll(diff, "\n-a", "\x1b[m\n\x1b[31m-a"), diff},
		"a colour that is code": {diff + " \x1b[1m\n", diff + " \x1b[1m\n"},
	} {
		if got := string(bytes.Join(diffsIn(plain([]byte(row.patch))), nil)); got != row.want {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
	if got := stripFlag([]byte("--- notes\n+++ more\n\n" + diff)); got != "-p1" {
		t.Errorf("a preamble made it %s", got)
	}
}
