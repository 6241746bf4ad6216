package backend

import (
	"os"
	"path"
	"slices"
	"sync"
)

// accountHomes holds the home of each uid that has been found.
var accountHomes sync.Map

// Homes returns $HOME and the account's home, which differ under sudo and in tests.
func Homes() []string {
	uid := os.Geteuid()
	account, known := accountHomes.Load(uid)
	if !known {
		account = accountHome(uid)
		if account != "" {
			accountHomes.Store(uid, account)
		}
	}
	homes := slices.Compact([]string{os.Getenv("HOME"), account.(string)})
	return slices.DeleteFunc(homes, func(home string) bool { return !path.IsAbs(home) })
}
