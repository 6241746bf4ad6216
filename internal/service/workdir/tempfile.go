package workdir

import (
	"errors"
	"os"
)

// TempFile returns a file without a name, which no job can open.
func (d *Dir) TempFile() (*os.File, error) {
	if err := d.Refresh(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(d.state(), "temp-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}
