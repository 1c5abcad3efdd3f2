package procfs

import (
	"slices"
	"strings"
	"testing"
)

func TestParseMounts(t *testing.T) {
	const table = `25 24 0:22 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
26 24 0:23 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw
27 24 0:23 /a\040b /mnt/with\040space rw - cgroup2 none rw
`
	want := []Mount{
		{"/", "/sys/fs/cgroup/memory", "cgroup", "rw,memory"},
		{"/", "/sys/fs/cgroup/unified", "cgroup2", "rw"},
		{"/a b", "/mnt/with space", "cgroup2", "rw"},
	}
	if got := parseMounts(table); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParseMounts(f *testing.F) {
	f.Add("/a b\\c\n - d")
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	f.Fuzz(func(t *testing.T, path string) {
		parseMounts(path)
		got := parseMounts("1 0 0:1 / /" + escape.Replace(path) + " rw - proc proc rw\n")
		if want := []Mount{{"/", "/" + path, "proc", "rw"}}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
