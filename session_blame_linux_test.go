package confine_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	_ "github.com/confine/confine/secrets"
)

// The gateway refuses the name itself, so nothing leaves the sandbox.
func TestARefusedLookupGoesToItsOwnCommand(t *testing.T) {
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		var heard lockedText
		base.OnEvent = func(e confine.Event) {
			if e.Denial != nil {
				_, _ = heard.Write([]byte(e.Denial.Target))
			}
		}
		s := open(t, base)
		const ask = `ask() { exec 3<>/dev/udp/127.0.0.1/53; printf '\0\1\1\0\0\1\0\0\0\0\0\0\3%s\7invalid\0\0%b\0\1' "$1" "$2" >&3; head -c1 <&3 >/dev/null; }; `
		bash := func(text string) confine.Command {
			return confine.Command{Args: []string{testenv.Tool(t, "bash"), "-c", ask + text}}
		}
		mustRun(t, s, bash(`mkfifo go over; (read x < go; ask far '\01'; echo > over) &`))
		mustRun(t, s, script(`echo > go; read x < over`))
		waitUntil(t, "the session hears of its denial", heard.has("far.invalid"))
		// Another command's query for A does not cover this one for AAAA.
		if res := s.Run(t.Context(), bash(`ask far '\034'`)); !reports(res, confine.OpConnect, "far.invalid") {
			t.Errorf("%s, %+v", res.Status, res.Denials)
		}
	})
}

func TestARefusedRequestGoesToItsOwnCommand(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		base.Policy.AllowHTTP = []string{"GET " + strings.TrimPrefix(server.URL, "http://") + "/open"}
		s, args := open(t, base), []string{testenv.Tool(t, "curl"), server.URL + "/shut"}
		mustRun(t, s, script(`mkfifo go over; (read x < go; "$1" -s -o /dev/null -w '%{http_code}' "$2" > over) &`, args...))
		if code := mustRun(t, s, script(`echo > go; cat over`)); code != "403" {
			t.Errorf("the background got %q", code)
		}
		if res := s.Run(t.Context(), script(`"$1" -s "$2"`, args...)); res.Status != confine.StatusBlocked {
			t.Errorf("%s, %+v", res.Status, res.Denials)
		}
	})
}
