//go:build !unix

package gitwatch

func stampOf(string) (stamp, bool) { return stamp{}, false }
