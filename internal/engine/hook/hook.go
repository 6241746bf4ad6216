// Package hook lets package extended call unexported code of the root package,
// which cannot import it.
package hook

// Root is set once, when the root package is initialised. Package extended gives its type.
var Root any
