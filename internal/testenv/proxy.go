package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// BinaryWithProxy is Binary with confined beside it, as --secret and --allow-http need.
func BinaryWithProxy(t testing.TB) string {
	t.Helper()
	binary, proxy := Binary(t), Command(t, "confined")
	if beside := filepath.Join(filepath.Dir(binary), "confined"); beside != proxy {
		if err := os.Rename(proxy, beside); err != nil {
			t.Fatal(err)
		}
	}
	return binary
}
