// Package hook lets package proof hand unexported functions to package prover.
// They have no types here because those would need an import of proof.
package hook

import "context"

// Package proof sets these once, as it is initialised.
var Prove, Check, CheckPatch, Decline any

// Share has no type of proof's in its signature.
var Share func(context.Context) (context.Context, func())
