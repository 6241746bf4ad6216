//go:build linux && (amd64 || arm64)

package meter

import (
	"bytes"
	"os"
	"strconv"
)

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// statFields returns the fields of a stat file that follow the name, or none for a process that is gone.
func statFields(dir string) [][]byte {
	stat := read(dir + "/stat")
	return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
}

// read and names return nothing for a process that is gone.
func read(name string) []byte {
	text, _ := os.ReadFile(name)
	return text
}

func names(folder string) []string {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	found, _ := dir.Readdirnames(-1)
	return found
}

// field returns the number after a key, which is not on the first line.
func field(text []byte, key string) int64 {
	_, rest, _ := bytes.Cut(text, []byte("\n"+key+":"))
	return number(bytes.TrimLeft(rest, " \t"))
}

func kibibytes(text []byte, keys ...string) (total int64) {
	for _, key := range keys {
		total += field(text, key) << 10
	}
	return total
}

// number reads the digits at the start of text.
func number(text []byte) (n int64) {
	for i := 0; i < len(text) && '0' <= text[i] && text[i] <= '9'; i++ {
		n = 10*n + int64(text[i]-'0')
	}
	return n
}
