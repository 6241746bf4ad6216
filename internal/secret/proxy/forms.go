package proxy

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/confine/confine/internal/secret"
)

// form is one spelling of a secret, and what the run gets in its place.
type form struct {
	// value is folded, as it is looked for in any case.
	value, placeholder []byte
	// reach is more than the length of value, and follows from what the run knows.
	reach int
	// isWord says that every byte of value is one that tokens are made of.
	isWord bool
	// isLogin says that the run has chosen a part of value. It then counts only where
	// the base64 ends, or it would confirm a guess at the start of what follows.
	isLogin bool
}

func newForm(value, placeholder string, reach int) form {
	folded := fold(nil, []byte(value))
	isWord := !slices.ContainsFunc(folded, func(b byte) bool { return !inWord(b) })
	return form{value: folded, placeholder: []byte(placeholder), reach: reach + 1, isWord: isWord}
}

// loginForm turns the base64 of a Basic login that was sent back into the one that the run gave.
func loginForm(sent, given string) form {
	f := newForm(sent, given, max(len(sent), len(given)))
	f.isLogin = true
	return f
}

// index returns where f is first found in folded[from:], or len(folded).
func (f form) index(folded []byte, from int) int {
	for ; ; from++ {
		n := bytes.Index(folded[from:], f.value)
		if n < 0 {
			return len(folded)
		}
		from += n
		if after := folded[from+len(f.value):]; !f.isLogin || len(after) == 0 || strings.IndexByte(alphanumeric+"+/", after[0]) < 0 {
			return from
		}
	}
}

// formsOf lists the spellings in which servers usually repeat a header.
func formsOf(s secret.Secret) (forms []form) {
	const mostPerByte = len(`\u0000`) * 4 / 3 // Base64, and then each of its characters escaped.
	add := func(value, placeholder string) {
		next := newForm(value, placeholder, mostPerByte*max(len(s.Value), len(s.Placeholder)))
		if !slices.ContainsFunc(forms, func(f form) bool { return bytes.Equal(f.value, next.value) }) {
			forms = append(forms, next)
		}
	}
	for _, value := range spellings(s.Value) {
		add(value, s.Placeholder)
	}
	if len(s.Value) < secret.ShortValue {
		return forms
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			// A Basic login is base64 already when the host escapes it.
			for _, value := range spellings(within(encoding, offset, s.Value)) {
				add(value, within(encoding, offset, s.Placeholder))
			}
		}
	}
	return forms
}

// spellings returns value as the common libraries escape it.
func spellings(value string) []string {
	quoted, _ := json.Marshal(value) // A string cannot fail.
	inJSON, inHTML, inQuery := escapeJSON(value, ""), html.EscapeString(value), url.QueryEscape(value)
	inURL := strings.ReplaceAll(inQuery, "+", "%20")
	inASCII := escapeWide(inJSON)
	return []string{
		value, strings.ToLower(value), strings.ToUpper(value), // Folding knows only ASCII.
		inJSON, string(quoted[1 : len(quoted)-1]),
		strings.ReplaceAll(inJSON, "/", `\/`),           // PHP
		escapeJSON(value, "<>&'="),                      // Gson
		escapeJSON(value, "<>&'+\"`"),                   // .NET
		inASCII, strings.ReplaceAll(inASCII, "/", `\/`), // Python, PHP
		asLatin1(value), asLatin1(inJSON), escapeWide(asLatin1(inJSON)),
		strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(inURL), // JavaScript
		strings.NewReplacer("~", "%7E", "%2A", "*").Replace(inQuery),                                   // Java
		strings.ReplaceAll(inQuery, "~", "%7E"),                                                        // PHP
		inQuery, inURL, url.PathEscape(value),
		strings.ReplaceAll(inURL, "%2F", "/"), // Python
		inHTML,
		strings.NewReplacer("&#34;", "&quot;").Replace(inHTML),                    // JavaScript
		strings.NewReplacer("&#34;", "&quot;", "&#39;", "&#x27;").Replace(inHTML), // Python
		strings.NewReplacer("&#34;", "&quot;", "&#39;", "&#039;").Replace(inHTML), // PHP
	}
}

// escapeJSON escapes what JSON requires, and writes the characters of byNumber as \uXXXX.
func escapeJSON(value, byNumber string) string {
	var pairs []string
	for _, r := range byNumber {
		pairs = append(pairs, string(r), fmt.Sprintf(`\u%04x`, r))
	}
	return strings.NewReplacer(append(pairs, `\`, `\\`, `"`, `\"`)...).Replace(value)
}

// escapeWide writes what is not ASCII as \uXXXX.
func escapeWide(text string) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}

// asLatin1 takes each byte for a character, which is how most servers read a header.
func asLatin1(text string) string {
	var characters []rune
	for _, b := range []byte(text) {
		characters = append(characters, rune(b))
	}
	return string(characters)
}

// within returns the characters that text alone decides, in the encoding of a
// longer text in which offset bytes precede it.
func within(encoding *base64.Encoding, offset int, text string) string {
	encoded := encoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(8*offset+5)/6 : 8*(offset+len(text))/6]
}

// fold copies text to buffer with its ASCII letters in lower case. Every byte keeps its place.
func fold(buffer, text []byte) []byte {
	buffer = slices.Grow(buffer[:0], len(text))[:len(text)]
	for i, b := range text {
		buffer[i] = lowerCase[b]
	}
	return buffer
}

// lowerCase spares fold a branch, which a packed download would mispredict.
var lowerCase = func() (table [256]byte) {
	for i := range table {
		table[i] = byte(i)
	}
	copy(table['A':], table['a':'z'+1])
	return table
}()

const alphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789"

// inWord reports whether b occurs in the usual tokens, or in their escapes.
func inWord(b byte) bool {
	return strings.IndexByte(alphanumeric+`-_.~+/=:%\`, lowerCase[b]) >= 0
}
