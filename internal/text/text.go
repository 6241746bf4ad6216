// Package text reads files as editors and shells save them.
package text

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a leading byte order mark, and turns UTF-16 that has one
// into UTF-8. Every other byte passes unchanged, whether or not it is UTF-8.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Decode is [NewReader] for bytes in memory.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(decoder(), data) // It cannot fail: broken UTF-16 becomes U+FFFD.
	return decoded
}

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }
