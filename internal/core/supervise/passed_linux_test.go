package supervise

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/wire"
)

func TestAControlSocketIsNeverRelayed(t *testing.T) {
	pair, err := wire.Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pair[1])
	if err := CanRelay(pair[0]); err != nil {
		t.Errorf("a plain socket: %v", err)
	}
	conn, err := wire.Open(pair[0])
	if err != nil {
		t.Fatal(err)
	}
	if CanRelay(pair[0]) == nil {
		t.Error("a control socket can be relayed")
	}
	conn.Close()
	if isControlSocket(pair[0]) {
		t.Error("its number is still refused after it was closed")
	}
}
