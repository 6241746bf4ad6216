package findings

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// AsUTF8 recodes UTF-16, which is what Windows PowerShell's > writes, and
// passes anything else through. The byte-order mark stays.
func AsUTF8(r io.Reader) io.Reader {
	in := bufio.NewReader(r)
	mark, _ := in.Peek(2) // The next read meets the same error.
	switch string(mark) {
	case "\xff\xfe":
		return bufio.NewReader(&utf16Reader{in: in, order: binary.LittleEndian})
	case "\xfe\xff":
		return bufio.NewReader(&utf16Reader{in: in, order: binary.BigEndian})
	}
	return in
}

type utf16Reader struct {
	in    *bufio.Reader
	order binary.ByteOrder
}

// Read needs room for one character, which a bufio.Reader always gives.
func (u *utf16Reader) Read(p []byte) (int, error) {
	n := 0
	for n+utf8.UTFMax <= len(p) && (n == 0 || u.in.Buffered() > 0) {
		r, err := u.unit()
		if err == nil && utf16.IsSurrogate(r) {
			var low rune
			low, err = u.unit()
			r = utf16.DecodeRune(r, low)
		}
		if err != nil {
			return n, err
		}
		n += utf8.EncodeRune(p[n:], r)
	}
	return n, nil
}

func (u *utf16Reader) unit() (rune, error) {
	var pair [2]byte
	_, err := io.ReadFull(u.in, pair[:])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the UTF-16 text ends in half a character")
	}
	return rune(u.order.Uint16(pair[:])), err
}
