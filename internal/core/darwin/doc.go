// Package darwin runs a plan under macOS's sandbox. It has never been run on a Mac.
//
// A run has two parties besides its supervisor, and each is the caller's own
// executable started again. The keeper stays outside the sandbox, leads the run's
// session, and ends its processes when told to or when the supervisor dies. Its
// child goes through sandbox-exec, tries the
// canary and then becomes the command.
//
// Only system_darwin.go is particular to macOS. The tests run the rest on Linux.
package darwin
