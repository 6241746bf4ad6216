// Package confine runs untrusted code confined, or not at all, and reports
// what the kernel refused.
//
// [Run] is the whole job. It returns one [Result] and never an error, so there
// is no failure path on which a caller might be tempted to run the command
// directly.
//
// Importing the package is all the set-up. On Linux the first run starts the
// calling program again as a small launcher process, which takes over during
// package initialisation and never reaches main. Initialisers that Go orders
// before this package's also run there, with an empty environment, null
// standard streams and / as the working folder. Programs built as a C library
// or a plugin cannot be started that way, and their runs are refused.
package confine
