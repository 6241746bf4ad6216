package backend

import (
	"os"
	"path"
	"slices"
)

// Homes returns $HOME and the account's home, which differ under sudo and in tests.
func Homes() []string {
	homes := slices.Compact([]string{os.Getenv("HOME"), accountHome(os.Geteuid())})
	return slices.DeleteFunc(homes, func(home string) bool { return !path.IsAbs(home) })
}
