// Package decode reads the arguments of a stopped thread's call: the files that
// its paths lead to, and its socket addresses. A Location says where a name led
// when it was read, and enforces nothing. A Handle is a file that cannot be swapped.
package decode
