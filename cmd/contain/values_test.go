package main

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
		if got, err := parseDuration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "s", "d", "-1", "-0.5s", "1d-1h", "1d5", "5 s", "1,5", "NaN", "-inf", "0x10", "1_0", "10min"} {
		if got, err := parseDuration(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestParseSignal(t *testing.T) {
	for _, text := range []string{"TERM", "term", "SIGTERM", "15"} {
		if got, err := parseSignal(text); err != nil || got != syscall.SIGTERM {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "0", "-9", "999", "SIG", "TREM"} {
		if got, err := parseSignal(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1d12h", "1.5", "SIGINT", "output,cpu"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := parseDuration(text); err == nil {
			if again, err := parseDuration(d.String()); d < 0 || (again != d && d < 100*365*24*time.Hour) {
				t.Errorf("%q is %v, which is %v, %v", text, d, again, err)
			}
		}
		if set, err := parseActivity(text); (set == 0) != (err != nil) {
			t.Errorf("%q is %v, %v", text, set, err)
		}
		if sig, err := parseSignal(text); (sig == nil) != (err != nil) {
			t.Errorf("%q is %v, %v", text, sig, err)
		}
	})
}
