package resources

import "testing"

// Neither may come out as 0 or less, which the kernel would take for no limit or refuse.
func FuzzParseCounts(f *testing.F) {
	for _, seed := range []string{"0.5", " 2 ", "4194305", "NaN", "1e9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if quota, err := ParseCPUs(text); err == nil && quota < CPUPeriod/100 {
			t.Errorf("ParseCPUs(%q) = %d", text, quota)
		}
		if count, err := ParsePIDs(text); err == nil && count < 1 {
			t.Errorf("ParsePIDs(%q) = %d", text, count)
		}
	})
}
