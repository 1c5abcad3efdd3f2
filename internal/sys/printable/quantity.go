package printable

import (
	"fmt"
	"time"
)

// Size writes a number of bytes for people, such as "64 MiB" or "1.5 GiB".
func Size(bytes uint64) string {
	size, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for ; size >= 1024; units = units[1:] {
		size /= 1024
	}
	return fmt.Sprintf("%.4g %s", size, units[0])
}

// Duration gives hundredths of a second below a minute, and is [Age] from there on.
func Duration(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.2fs", d.Seconds())
	}
	return Age(d)
}

// Age gives the two largest units, such as "2h05m".
func Age(d time.Duration) string {
	s := max(0, int64(d.Seconds()))
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", s)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

// ShortSize is shorter than [Size], for a column.
func ShortSize(bytes uint64) string {
	size, units := float64(bytes), "BKMGTPE"
	for ; size >= 1000; units = units[1:] {
		size /= 1024
	}
	if size < 10 && units[0] != 'B' {
		return fmt.Sprintf("%.1f%c", size, units[0])
	}
	return fmt.Sprintf("%.0f%c", size, units[0])
}
