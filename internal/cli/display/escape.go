package display

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/confine/confine/internal/report/printable"
)

// JSON writes value as one line that is as safe to show as what [Escape] returns.
func JSON(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(append(printable.EscapeJSON(data), '\n'))
	}
	return err
}

// Escape makes text from an untrusted command safe to show on one line of a
// terminal. Control characters, invisible and direction-changing characters
// and bytes that are not UTF-8 become Go escapes such as \n and \x1b.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case strconv.IsGraphic(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		text = text[size:]
	}
	return out.String()
}
