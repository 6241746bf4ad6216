package broker

import (
	"log/slog"
	"strings"
	"testing"
)

func TestEmbeddedServerSyncsAndWantsItsToken(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	server, err := Start(Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Token: "right", Log: log})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	running := server.current.Load().nats
	if !running.JetStreamConfig().SyncAlways || !strings.HasPrefix(running.Addr().String(), "127.0.0.1:") {
		t.Errorf("%+v at %v", running.JetStreamConfig(), running.Addr())
	}
	for _, token := range []string{"right", "wrong", ""} {
		conn, err := Dial(Remote{URL: server.URL(), Token: token}, log)
		conn.Close()
		if (err == nil) != (token == "right") {
			t.Errorf("token %q: %v", token, err)
		}
	}

	// The client cannot tell that this spelling names the same loopback server.
	elsewhere := strings.Replace(server.URL(), "127.0.0.1", "LOCALHOST", 1)
	for _, allowed := range []bool{false, true} {
		conn, err := Dial(Remote{URL: elsewhere, Token: "right", AllowPlaintext: allowed}, log)
		conn.Close()
		if (err == nil) != allowed || err != nil && !strings.Contains(err.Error(), "no TLS") {
			t.Errorf("plaintext allowed %v: %v", allowed, err)
		}
	}
	if conn, err := (loopbackDialer{}).Dial("tcp", strings.TrimPrefix(elsewhere, "nats://")); err == nil {
		t.Errorf("a cluster could lead the client to %v", conn.RemoteAddr())
	}
}
