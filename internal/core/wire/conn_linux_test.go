package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"
)

func connected(t *testing.T) (ends [2]*Conn) {
	pair, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	for i, fd := range pair {
		ends[i], err = Open(fd)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(ends[i].Close)
	}
	return ends
}

func TestALongMessageBringsItsDescriptorOnce(t *testing.T) {
	ends, text, sent := connected(t), strings.Repeat("long\xff", 1<<18), make(chan error, 1)
	go func() { sent <- Send(ends[0], &text, 2) }()
	got, parcel, err := Receive[string](ends[1])
	defer parcel.Close()
	if err != nil || *got != text || len(parcel.FDs) != 1 || <-sent != nil {
		t.Errorf("got %d descriptors, or another text: %v", len(parcel.FDs), err)
	}
}

func TestAMessageThatIsCutShortOrTooLongIsRefused(t *testing.T) {
	for size, want := range map[uint32]error{8: io.EOF, maxMessage + 1: errDamaged} {
		ends := connected(t)
		if err := ends[0].Write(binary.NativeEndian.AppendUint32(nil, size)); err != nil {
			t.Fatal(err)
		}
		ends[0].Close()
		if _, _, err := Receive[string](ends[1]); !errors.Is(err, want) {
			t.Errorf("size %d: got %v, want %v", size, err, want)
		}
	}
}
