//go:build linux

package main

import "testing"

func TestAPassedTerminalIsTheRunsOwn(t *testing.T) {
	c := newConsole(t)
	script := `test /dev/fd/3 -ef /dev/fd/1 && printf "same\040one\n" >&3; read key <&4; echo "got $key"`
	c.do(`confine run --root . --pass-fd 3 --pass-fd 4 -- sh -c '`+script+`' 3>&1 4</dev/tty`+"\n", "same one\r\n")
	c.do("this\n", "got this")
}

func TestOutputToATerminalCountsTowardsTheTotal(t *testing.T) {
	c := newConsole(t)
	c.do(`confine run --root . --max-total-output 1K -- sh -c 'printf "ask\040me\n"; read key; echo "got $key"; yes'`+"\n", "ask me")
	c.do("this\n", "--max-total-output 2KiB")
}
