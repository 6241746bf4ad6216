// Package loopback gives a run that has no network namespace a network of its own.
//
// The run never holds an internet socket. The helper makes a unix socket in place
// of each, and performs the calls that name an address. A port is a socket file
// that has no name, so nothing outside can reach it, and the helper connects a
// socket to nothing but such a file, or one that the broker has vetted. The rest
// is imitation: a mistake in it can only make a program fail.
//
// Data on a stream goes from socket to socket, without the helper.
package loopback
