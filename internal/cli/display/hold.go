package display

// Hold keeps all output back until release is called.
func (l *Live) Hold() (release func()) {
	l.writing.Lock()
	return l.writing.Unlock
}
