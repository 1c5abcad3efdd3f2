package settings

import (
	"syscall"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "90": 90 * time.Second, "1.5": 1500 * time.Millisecond, ".5": 500 * time.Millisecond, "1e2": 100 * time.Second,
		"500ms": 500 * time.Millisecond, "1m30s": 90 * time.Second, "0.5h": 30 * time.Minute,
		"2d": 48 * time.Hour, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "1e-12": 1, "0.0000000000001s": 1,
		"1e-10000": 1, "0e5": 0, "1e2m": 100 * time.Minute, "inf": forever, "infinity": forever, "infd": forever, "2e5d": forever,
		"1e30": forever, "1e10000": forever, "106751d24h": forever, "9999999999h": forever,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "s", "d", "-1", "-0.5s", "1d-1h", "1d5", "5 s", "1,5", "NaN", "-inf", "0x10", "1_0", "10min"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestParseSignal(t *testing.T) {
	for _, text := range []string{"TERM", "term", "SIGTERM", "15"} {
		if got, err := ParseSignal(text); err != nil || got != syscall.SIGTERM {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "0", "-9", "999", "SIG", "TREM"} {
		if got, err := ParseSignal(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1d12h", "1.5", "SIGINT", "output,cpu"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil {
			if again, err := ParseDuration(d.String()); d < 0 || (again != d && d < 100*365*24*time.Hour) {
				t.Errorf("%q is %v, which is %v, %v", text, d, again, err)
			}
		}
		if set, err := parseActivity(text); (set == 0) != (err != nil) {
			t.Errorf("%q is %v, %v", text, set, err)
		}
		if sig, err := ParseSignal(text); (sig == nil) != (err != nil) {
			t.Errorf("%q is %v, %v", text, sig, err)
		}
	})
}

// Neither may come out as 0 or less, which the kernel would take for no limit or refuse.
func FuzzParseCounts(f *testing.F) {
	for _, seed := range []string{"0.5", " 2 ", "4194305", "NaN", "1e9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if quota, err := parseCPUs(text); err == nil && quota < cpuPeriod/100 {
			t.Errorf("parseCPUs(%q) = %d", text, quota)
		}
		if count, err := parsePIDs(text); err == nil && count < 1 {
			t.Errorf("parsePIDs(%q) = %d", text, count)
		}
	})
}
