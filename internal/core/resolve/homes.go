package resolve

import (
	"errors"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// accountHomes holds the home of each uid that has been looked up.
var accountHomes sync.Map

// Homes returns $HOME and the account's home, which differ under sudo and in tests.
func Homes() []string {
	homes := slices.Compact([]string{os.Getenv("HOME"), AccountHome()})
	return slices.DeleteFunc(homes, func(home string) bool { return !path.IsAbs(home) })
}

// AccountHome returns the home that the system records for this account, or nothing.
func AccountHome() string {
	id := strconv.Itoa(os.Geteuid())
	cached, known := accountHomes.Load(id)
	if known {
		return cached.(string)
	}
	home, final := lookUpHome(id)
	if !path.IsAbs(home) {
		home = ""
	}
	if final {
		accountHomes.Store(id, home)
	}
	return home
}

// lookUpHome tries the password file first, as asking a directory service loads
// its modules. The answer is not final after an error that may pass.
func lookUpHome(id string) (home string, final bool) {
	const idField, homeField = 2, 5
	accounts, readErr := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if !strings.Contains(line, ":"+id+":") {
			continue
		}
		fields := strings.Split(line, ":")
		if len(fields) > homeField && fields[idField] == id {
			return fields[homeField], true
		}
	}
	account, err := user.LookupId(id)
	if err != nil {
		return "", errors.As(err, new(user.UnknownUserIdError))
	}
	return account.HomeDir, readErr == nil
}
