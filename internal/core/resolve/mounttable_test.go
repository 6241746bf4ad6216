package resolve

import (
	"slices"
	"testing"
)

const sampleMounts = `2 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
3 2 8:2 /@home /home rw - btrfs /dev/sda2 rw
4 2 8:2 / /mnt/a\040b\134040\011\012 rw shared:2 master:3 - btrfs /dev/sda2 rw
5 2 8:2 /@home/u/.ssh/key /srv/key rw - btrfs /dev/sda2 rw
6 2 8:2 /@home/u/.sshd /srv/other rw - btrfs /dev/sda2 rw
7 2 8:2 /@home /stacked rw - btrfs /dev/sda2 rw
8 7 0:30 / /stacked rw - tmpfs tmpfs rw
9 2 8:2 /@home /buried/home rw - btrfs /dev/sda2 rw
10 2 0:31 / /buried rw - tmpfs tmpfs rw
11 2 8:2 /@home /partly rw - btrfs /dev/sda2 rw
12 11 0:32 / /partly/u rw - tmpfs tmpfs rw
13 2 0:33 / / rw - tmpfs tmpfs rw
14 2 0:34 / /proc rw,noatime,nodiratime - proc proc rw
`

func TestAliasesAreThePlacesThatShowAPath(t *testing.T) {
	table := parseMountTable(sampleMounts)
	const odd = "/mnt/a b\\040\t\n"
	for name, want := range map[string][]string{
		"/home/u/.ssh": {odd + "/@home/u/.ssh", "/srv/key"},
		"/home/v":      {odd + "/@home/v", "/partly/v"},
		"/srv/key":     {odd + "/@home/u/.ssh/key", "/home/u/.ssh/key"},
		"/stacked/u":   nil,
		"/usr":         nil,
	} {
		if got := table.aliases(name); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestEveryMountOfDevExposesDevices(t *testing.T) {
	table := parseMountTable(`2 1 8:1 / / rw - ext4 /dev/sda1 rw
3 2 0:5 / /dev rw - tmpfs tmpfs rw
4 2 0:5 / /jail/dev rw - tmpfs tmpfs rw
5 2 0:5 /null /p/off rw - tmpfs tmpfs rw
6 2 0:6 / /p/tmp rw - tmpfs tmpfs rw
7 2 0:7 / /p/dev rw - devtmpfs udev rw
`)
	for point, want := range map[string]Exposure{"/jail/dev": ExposesDevices, "/p/dev": ExposesDevices, "/p/off": 0, "/p/tmp": 0} {
		if got := table.exposureOf(table.at[point]); got != want {
			t.Errorf("%s: got %d, want %d", point, got, want)
		}
	}
}

func TestOptionsAreThoseOfTheMountAtAPoint(t *testing.T) {
	table := parseMountTable(sampleMounts)
	for point, want := range map[string]string{"/proc": "rw,noatime,nodiratime", "/usr": ""} {
		if got := table.OptionsAt(point); got != want {
			t.Errorf("%s: got %q, want %q", point, got, want)
		}
	}
}
