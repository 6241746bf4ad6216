//go:build !darwin

package backend

import (
	"os"
	"strconv"
	"strings"
)

// accountHome reads the password file itself, as os/user would link the C library.
func accountHome(uid int) string {
	const idField, homeField = 2, 5
	accounts, _ := os.ReadFile("/etc/passwd") // Without it there is no account.
	id := strconv.Itoa(uid)
	for line := range strings.Lines(string(accounts)) {
		if !strings.Contains(line, ":"+id+":") {
			continue
		}
		if fields := strings.Split(line, ":"); len(fields) > homeField && fields[idField] == id {
			return fields[homeField]
		}
	}
	return ""
}
