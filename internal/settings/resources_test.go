package settings

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/text/encoding/unicode"
)

func TestQuantities(t *testing.T) {
	for name, c := range map[string]struct {
		parse func(string) (int64, error)
		good  map[string]int64
		bad   []string
	}{
		"size": {
			parseSize,
			map[string]int64{
				"512M": 512 << 20, "512m": 512 << 20, "512MB": 512 << 20, "512MiB": 512 << 20, "512Mi": 512 << 20,
				"512 mb": 512 << 20, "1.5G": 3 << 29, ".5k": 512, "4096": 4096, "7b": 7, "8191P": 8191 << 50,
			},
			[]string{
				"", "M", "0", "0M", "0.1", "-1", "-5M", "8192P", "9223372036854775808", strings.Repeat("9", 400),
				"1e3", "0x10", "NaN", "inf", "1,5G", "1.2.3M", "5X", "5M5", "1G 5M", "50%", "5i",
			},
		},
		"cpus": {
			parseCPUs,
			map[string]int64{"0.5": 50_000, "2": 200_000, "0.01": 1000, "0.29": 29_000},
			[]string{"", "0", "-1", "0.001", "NaN", "1e3", "500m", "0,5", "99999999999"},
		},
		"pids": {parsePIDs, map[string]int64{"1": 1, "010": 10}, []string{"", "0", "-1", "1.5", "1k", "4194305"}},
	} {
		for text, want := range c.good {
			if got, err := c.parse(text); got != want || err != nil {
				t.Errorf("%s %q = %d, %v; want %d", name, text, got, err, want)
			}
		}
		for _, text := range c.bad {
			if got, err := c.parse(text); err == nil {
				t.Errorf("%s %q = %d; want an error", name, text, got)
			}
		}
	}
}

const sample = `{
  "memory": {"limit": 67108864},
  "blockIO": {"throttleReadBpsDevice": [{"major": 8, "minor": 16, "rate": 600}]},
  "unified": {"memory.high": "32M"}
}
`

func TestParseReadsEverySpelling(t *testing.T) {
	want := &specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(int64(64 << 20))},
		BlockIO: &specs.LinuxBlockIO{ThrottleReadBpsDevice: []specs.LinuxThrottleDevice{
			{LinuxBlockIODevice: specs.LinuxBlockIODevice{Major: 8, Minor: 16}, Rate: 600},
		}},
		Unified: map[string]string{"memory.high": "32M"},
	}
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, mark).NewEncoder().String(sample)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"clean":            sample,
		"BOM":              "\ufeff" + sample,
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16LE":         utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE, no BOM": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE, no BOM": utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"config.json":      `{"ociVersion": "1.3.0", "future": 1, "linux": {"sysctl": {}, "resources": ` + sample + `}}`,
	} {
		if got, err := parseResources([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                   "empty",
		"null":                                  "not a JSON object",
		"[]":                                    "not a JSON object",
		"{}{}":                                  "line 1",
		"{\n\"pids\": {},\n}":                   "line 3",
		`{"memroy": {}}`:                        `unknown key "memroy"`,
		`{"Memory": {}}`:                        `unknown key "Memory"`,
		`{"memory": {"max": 1}}`:                `unknown key "memory.max"`,
		`{"pids": {"limit": 1, "limit": 2}}`:    `"pids.limit" is given twice`,
		`{"memory": {"limit": "64M"}}`:          "memory.limit must be a whole number",
		`{"memory": {"limit": 1e400}}`:          "memory.limit must be a whole number",
		`{"cpu": {"shares": -1}}`:               "cpu.shares must be a whole number from 0",
		`{"memory": []}`:                        `"memory" must be an object`,
		`{"devices": [{}, {"alow": true}]}`:     `unknown key "devices[1].alow"`,
		`{"rdma": {"mlx": {"handles": 1}}}`:     `unknown key "rdma.mlx.handles"`,
		`{"ociVersion": "1.3.0"}`:               "no linux.resources",
		`{"linux": {"resources": {"pid": {}}}}`: `unknown key "linux.resources.pid"`,
		`{"linux": {"resources": {}}, "memory": {"limit": 1}}`: `"memory" is outside linux.resources`,
	} {
		if _, err := parseResources([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parseResources(%q): %v; want an error with %q", text, err, want)
		}
	}
}

func TestReadFileStopsAtOneMiB(t *testing.T) {
	name := filepath.Join(t.TempDir(), "resources.json")
	for size, fits := range map[int]bool{1 << 20: true, 1<<20 + 1: false} {
		if err := os.WriteFile(name, []byte("{}"+strings.Repeat(" ", size-2)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := readResources(name); (err == nil) != fits {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func FuzzParseSize(f *testing.F) {
	f.Add("1.5GiB")
	f.Add("8191.99999999999999P")
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := parseSize(text); err == nil && size <= 0 {
			t.Errorf("parseSize(%q) = %d", text, size)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(`{"linux": {"resources": {"devices": [{"allow": false}]}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := parseResources(data)
		if err != nil {
			return
		}
		written, _ := json.Marshal(first)
		second, err := parseResources(written)
		if again, _ := json.Marshal(second); err != nil || string(again) != string(written) {
			t.Errorf("%s came back as %s, %v", written, again, err)
		}
	})
}
