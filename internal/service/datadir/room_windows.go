package datadir

import (
	"math"

	"golang.org/x/sys/windows"
)

func free(path string) (bytes, files uint64, err error) {
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &bytes, nil, nil)
	}
	return bytes, math.MaxUint64, err
}
