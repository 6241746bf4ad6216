//go:build linux

package main

import (
	"net"
	"sync"
)

func loopback(b bench) {
	b.inRole("2 GB over one loopback connection", 5, "-stream")
	b.inRole("5,000 loopback connections, opened and closed", 5, "-connect")
}

// converse makes connections to this process in turn. The server reads each to its end.
func converse(connections int, send func(net.Conn)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	var server sync.WaitGroup
	server.Go(func() {
		buffer := make([]byte, 64<<10)
		for range connections {
			conn, err := listener.Accept()
			check(err)
			for err == nil {
				_, err = conn.Read(buffer)
			}
			check(conn.Close())
		}
	})
	for range connections {
		conn, err := net.Dial("tcp", listener.Addr().String())
		check(err)
		send(conn)
		check(conn.Close())
	}
	server.Wait()
}

func sendOverLoopback() {
	converse(1, func(conn net.Conn) {
		block := make([]byte, 64<<10)
		for range 2_000_000_000 / len(block) {
			_, err := conn.Write(block)
			check(err)
		}
	})
}

func connectRepeatedly() { converse(5000, func(net.Conn) {}) }
