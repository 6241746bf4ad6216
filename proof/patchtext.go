package proof

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/confine/confine/internal/text"
)

// stripFlag tells from the first pair of names whether paths are bare, or have
// a prefix such as git's a/ and b/. Trying both could patch app.sh in place of lib/app.sh.
func stripFlag(patch []byte) string {
	const bare, prefixed = "-p0", "-p1"
	folder := func(header string) string {
		name, _, _ := strings.Cut(header, "\t")
		name = strings.Trim(name, "\" \r\n")
		if name == os.DevNull {
			return name
		}
		return name[:strings.IndexByte(name, '/')+1]
	}
	var previous [2]string
	for line := range bytes.Lines(patch) {
		before, isOld := strings.CutPrefix(previous[0], "--- ")
		after, isNew := strings.CutPrefix(previous[1], "+++ ")
		previous = [2]string{previous[1], string(line)}
		if !isOld || !isNew || !bytes.HasPrefix(line, []byte("@@ -")) {
			continue
		}
		switch from, to := folder(before), folder(after); {
		case from == "a/" && to != "a/", to == "b/" && from != "b/", from == "./", to == "./":
			return prefixed
		case from == to, from == "", to == "", from == os.DevNull, to == os.DevNull:
			return bare
		}
		break
	}
	return prefixed
}

var (
	colour       = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	colouredDiff = regexp.MustCompile(`\A\x1b\[[0-9;]*m|(?m)^(?:\x1b\[[0-9;]*m)+(?:diff |--- |@@ )`)
)

// plain undoes what an editor or "git diff --color" did to a patch.
func plain(patch []byte) []byte {
	patch = text.Decode(patch)
	if !bytes.Contains(patch, []byte("\n")) {
		patch = bytes.ReplaceAll(patch, []byte("\r"), []byte("\n"))
	}
	if colouredDiff.Match(patch) {
		patch = colour.ReplaceAll(patch, nil)
	}
	return patch
}

// spellings returns a patch as it is, and with the other line ending, since git
// and editors on Windows convert a patch and its target apart.
func spellings(patch []byte) [][]byte {
	if !bytes.HasSuffix(patch, []byte("\n")) {
		patch = append(slices.Clip(patch), '\n')
	}
	other := bytes.ReplaceAll(patch, []byte("\r\n"), []byte("\n"))
	if len(other) == len(patch) {
		other = bytes.ReplaceAll(patch, []byte("\n"), []byte("\r\n"))
	}
	return [][]byte{patch, other}
}

// refusalOf says why git refused a patch.
func refusalOf(stderr []byte) string {
	said := strings.TrimPrefix(lastLine(string(stderr)), "error: ")
	if name, ok := strings.CutSuffix(said, ": patch does not apply"); ok {
		return name + " is not as the patch expects"
	}
	if strings.HasPrefix(said, "No valid patches in input") || said == "unrecognized input" {
		return "it holds no unified diff"
	}
	return said
}
