package secret

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Rule is the requests that one --allow-http admits.
type Rule struct {
	// Method is * for any.
	Method string
	// Glob is percent-encoded. In it * stays within one segment, and ** crosses them.
	Glob string
}

// AnyPath is the glob for which it does not matter how a server reads a path.
const AnyPath = "/**"

func (r Rule) check() error {
	path, err := url.PathUnescape(r.Glob)
	switch {
	case r.Method != "*" && !IsMethod(r.Method):
		return errors.New("the method must be one word in capitals, such as GET, or * for any")
	case r.Method == "CONNECT":
		return errors.New("a tunnel cannot be allowed")
	case strings.ContainsAny(r.Glob, "?#"):
		return errors.New("a rule matches the path alone, without the query")
	case err != nil, !IsClean(path), strings.Contains(r.Glob, "***"):
		return errors.New("the path must have no empty or dotted segment, backslash, *** or stray %")
	}
	return nil
}

// IsMethod reports whether a rule can name the method.
func IsMethod(word string) bool {
	return word != "" && word[0] != '-' && strings.Trim(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == ""
}

// IsClean reports whether a decoded path is one that no server shortens.
func IsClean(path string) bool {
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "//") || strings.Contains(path, `\`) ||
		!utf8.ValidString(path) || strings.ContainsFunc(path, isControl) {
		return false
	}
	for segment := range strings.SplitSeq(path, "/") {
		name, _, _ := strings.Cut(segment, ";") // Some servers drop what follows, and some drop spaces.
		if name = strings.TrimSpace(name); name == "." || name == ".." {
			return false
		}
	}
	return true
}

// Pattern matches the decoded paths that the rule admits.
func (r Rule) Pattern() (*regexp.Regexp, error) {
	pattern := "^"
	for rest := r.Glob; ; {
		literal, _, starred := strings.Cut(rest, "*")
		text, err := url.PathUnescape(literal)
		if err != nil {
			return nil, err
		}
		pattern, rest = pattern+regexp.QuoteMeta(text), rest[len(literal):]
		switch {
		case !starred:
			return regexp.Compile(pattern + "$")
		case strings.HasSuffix(literal, "/") && strings.HasPrefix(rest, "**/"):
			pattern, rest = pattern+"(.*/)?", rest[3:]
		case strings.HasPrefix(rest, "**"):
			pattern, rest = pattern+".*", rest[2:]
		default:
			pattern, rest = pattern+"[^/]*", rest[1:]
		}
	}
}
