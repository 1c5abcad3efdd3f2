package darwin

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
)

func area(arguments uint32, text string) []byte {
	return append(binary.NativeEndian.AppendUint32(nil, arguments), text...)
}

func TestParseEnviron(t *testing.T) {
	for name, test := range map[string]struct {
		area []byte
		want []string
	}{
		"plain":                 {area(2, "/bin/x\x00\x00x\x00-v\x00A=1\x00B=\x00"), []string{"A=1", "B="}},
		"argument like a value": {area(2, "/a=b\x00\x00\x00\x00env\x00M=1\x00A=1\x00"), []string{"A=1"}},
		"empty argument":        {area(3, "/x\x00x\x00\x00M=1\x00A=1\x00"), []string{"A=1"}},
		"title was set":         {area(2, "/x\x00t\x00\x00\x00\x00\x00A=1\x00"), []string{"A=1"}},
		"restricted":            {area(2, "/bin/sleep\x00\x00sleep\x009\x00"), nil},
		"too many arguments":    {area(1<<32-1, "/x\x00A=1\x00"), nil},
		"cut short":             {[]byte{1, 0}, nil},
	} {
		if got := parseEnviron(test.area); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func FuzzParseEnviron(f *testing.F) {
	f.Add(area(2, "/bin/x\x00\x00x\x00-v\x00A=1\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, entry := range parseEnviron(data) {
			if !strings.Contains(entry, "=") || strings.Contains(entry, "\x00") || !strings.Contains(string(data), entry) {
				t.Errorf("%q is no variable of %q", entry, data)
			}
		}
	})
}
