package findings

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// progress draws a bar on the last line of a terminal. The zero value draws nothing.
type progress struct {
	terminal io.Writer
	total    int // or 0, if the input can be read only once
	drawn    bool
}

// newProgress counts the findings in a file and then rewinds it.
func newProgress(notes io.Writer, input io.Reader) (*progress, error) {
	if file, ok := notes.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return &progress{}, nil
	}
	bar := &progress{terminal: notes}
	file, ok := input.(*os.File)
	if !ok {
		return bar, nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return bar, nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	for reader := NewReader(file); ; bar.total++ {
		if _, err := reader.Next(); err != nil {
			break // The real reading meets the same error, and reports it.
		}
	}
	_, err = file.Seek(start, io.SeekStart)
	return bar, err
}

func (p *progress) draw(done int) {
	const width = 30
	if p.terminal == nil {
		return
	}
	p.drawn = true
	if done > p.total || p.total == 0 {
		fmt.Fprintf(p.terminal, "\rproving: %d done\x1b[K", done)
		return
	}
	filled := width * done / p.total
	fmt.Fprintf(p.terminal, "\rproving [%s%s] %d/%d\x1b[K", strings.Repeat("=", filled), strings.Repeat(" ", width-filled), done, p.total)
}

func (p *progress) clear() {
	if p.drawn {
		fmt.Fprint(p.terminal, "\r\x1b[K")
		p.drawn = false
	}
}
