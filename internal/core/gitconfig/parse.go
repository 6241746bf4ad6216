package gitconfig

import "strings"

const (
	letters      = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphanumeric = letters + "0123456789"
	blanks       = " \t"
)

// setting is one line of a config. Its section and key are in lower case.
type setting struct {
	section, subsection, key string
	// value is what git reads if plain is set, and otherwise the rest of the line.
	value string
	plain bool
}

// parse reads the part of git's syntax in which each line stands alone. It fails on any other.
func parse(text string) (settings []setting, ok bool) {
	var header setting
	for line := range strings.SplitSeq(text, "\n") {
		line = strings.Trim(line, blanks)
		switch {
		case strings.ContainsFunc(line, isControl), strings.HasSuffix(line, `\`):
			return nil, false
		case isComment(line):
		case line[0] == '[':
			if header, ok = parseHeader(line); !ok {
				return nil, false
			}
		default:
			s := header
			key := line[:len(line)-len(strings.TrimLeft(line, alphanumeric+"-"))]
			if s.section == "" || key == "" || !strings.Contains(letters, key[:1]) {
				return nil, false
			}
			s.key = strings.ToLower(key)
			s.value, s.plain = parseValue(strings.TrimLeft(line[len(key):], blanks))
			settings = append(settings, s)
		}
	}
	return settings, true
}

// parseHeader reads [section] or [section "subsection"], alone on its line.
func parseHeader(line string) (header setting, ok bool) {
	name, rest, closed := strings.Cut(line[1:], "]")
	section, quoted, divided := strings.Cut(name, ` "`)
	subsection, ended := strings.CutSuffix(quoted, `"`)
	ok = closed && isComment(rest) && isWord(section, "-") && (!divided || ended && subsection != "" && !strings.ContainsAny(subsection, `"\`))
	return setting{section: strings.ToLower(section), subsection: subsection}, ok
}

// parseValue reads what follows a key. A value is plain if it has no escape or tab, and is quoted whole or not at all.
func parseValue(rest string) (value string, plain bool) {
	value, assigned := strings.CutPrefix(rest, "=")
	value = strings.TrimLeft(value, blanks)
	after, closed := "", true
	if inner, quoted := strings.CutPrefix(value, `"`); quoted {
		value, after, closed = strings.Cut(inner, `"`)
	} else {
		if comment := strings.IndexAny(value, "#;"); comment >= 0 {
			value = value[:comment]
		}
		value = strings.TrimRight(value, blanks)
	}
	if !assigned || !closed || !isComment(after) || strings.ContainsAny(value, "\"\\\t") {
		return rest, false
	}
	return value, true
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// isComment reports whether git ignores the rest of a line.
func isComment(rest string) bool {
	rest = strings.TrimLeft(rest, blanks)
	return rest == "" || rest[0] == '#' || rest[0] == ';'
}

// isWord reports whether text is a letter or digit, and then more of those or of others.
func isWord(text, others string) bool {
	return text != "" && strings.Contains(alphanumeric, text[:1]) && strings.Trim(text, alphanumeric+others) == ""
}
