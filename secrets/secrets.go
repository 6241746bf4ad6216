// Package secrets links the proxy that Policy.Secrets and Policy.AllowHTTP need
// into the program that imports it:
//
//	import _ "github.com/confine/confine/secrets"
//
// Without it, a run that uses either field needs the confined program in the
// same folder as the executable. It is apart from package confine because HTTP
// and TLS slow the start of every program that links them.
package secrets

import _ "github.com/confine/confine/internal/secret/proxy" // Its initialisation is all that is needed.
