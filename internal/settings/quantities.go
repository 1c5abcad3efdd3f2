package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

const (
	day = 24 * time.Hour
	// forever stands for "inf" and all that is longer. Sums of two do not overflow.
	forever = 100 * 365 * day
)

var errDuration = errors.New("want a duration such as 90, 1.5, 500ms, 1m30s or 2d")

// ParseDuration reads what Go's and GNU timeout's notations allow between them.
func ParseDuration(text string) (time.Duration, error) {
	if strings.HasPrefix(text, "-") {
		return 0, errors.New("a duration cannot be negative")
	}
	for i, unit := range []time.Duration{time.Second, time.Minute, time.Hour, day} {
		if number, ok := strings.CutSuffix(text, "smhd"[i:i+1]); ok || i == 0 {
			if d, err := scale(number, unit); err == nil {
				return d, nil
			}
		}
	}
	days, rest, ok := strings.Cut(text, "d")
	if !ok {
		days, rest = "0", text
	}
	whole, err := scale(days, day)
	part, partErr := time.ParseDuration(rest)
	if cmp.Or(err, partErr) != nil || strings.ContainsAny(rest, "+-") {
		return 0, errDuration
	}
	return notZero(min(whole+min(part, forever), forever), rest), nil
}

// scale reads a number of units.
func scale(number string, unit time.Duration) (time.Duration, error) {
	count, err := strconv.ParseFloat(number, 64)
	if (err != nil && !errors.Is(err, strconv.ErrRange)) || (!math.IsInf(count, 1) && strings.Trim(number, "0123456789.eE+-") != "") {
		return 0, errDuration
	}
	digits, _, _ := strings.Cut(strings.ToLower(number), "e")
	return notZero(time.Duration(min(math.Round(count*float64(unit)), float64(forever))), digits), nil
}

// notZero keeps rounding from turning a short time into "never".
func notZero(d time.Duration, digits string) time.Duration {
	if d == 0 && strings.ContainsAny(digits, "123456789") {
		return 1
	}
	return d
}

// parseTimeLimit is for a flag to which 0 cannot mean "never".
func parseTimeLimit(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		return 0, errors.New("a limit cannot be zero")
	}
	return d, err
}

// zeroMeans parses a duration whose zero the library spells differently.
func zeroMeans(none time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := ParseDuration(text)
		return cmp.Or(d, none), err
	}
}

// parseSize reads a positive number of bytes such as 512M, 512mb, 512MiB or 1.5G.
// Every unit is binary, as Docker reads it.
func parseSize(text string) (int64, error) {
	number, unit := splitNumber(text)
	amount, err := strconv.ParseFloat(number, 64)
	if len(unit) == 2 && unit[1] == 'i' { // as Kubernetes writes it
		unit += "B"
	}
	scale, unitErr := units.RAMInBytes("1" + unit)
	if err != nil && !errors.Is(err, strconv.ErrRange) || unitErr != nil || strings.ContainsAny(unit, "0123456789. ") {
		return 0, errors.New("not a size such as 512M or 1.5G")
	}
	switch bytes := amount * float64(scale); {
	case bytes < 1:
		return 0, errors.New("a size must be at least one byte")
	case bytes >= math.MaxInt64:
		return 0, errors.New("the size is too large")
	default:
		return int64(bytes), nil
	}
}

// splitNumber cuts a plain decimal number from the front of text. Left to itself,
// ParseFloat would take exponents, hexadecimal and NaN too.
func splitNumber(text string) (number, rest string) {
	text = strings.TrimSpace(text)
	rest = strings.TrimLeft(text, "+-0123456789.")
	return text[:len(text)-len(rest)], strings.TrimSpace(rest)
}

// cpuPeriod is the period, in microseconds, of the quota that [parseCPUs] returns.
const cpuPeriod = 100_000

// parseCPUs reads a number of processors, such as 0.5 or 2, and returns it as a
// quota in microseconds.
func parseCPUs(text string) (int64, error) {
	const least, most = 0.01, 1 << 20 // the kernel's least quota is a millisecond
	number, rest := splitNumber(text)
	cpus, err := strconv.ParseFloat(number, 64)
	if err != nil || rest != "" {
		return 0, errors.New("not a number of CPUs such as 0.5 or 2")
	}
	if cpus < least || cpus > most {
		return 0, fmt.Errorf("the number of CPUs must be from %v to %v", least, most)
	}
	return int64(math.Round(cpus * cpuPeriod)), nil
}

// parsePIDs reads a positive number of processes.
func parsePIDs(text string) (int64, error) {
	const most = 1 << 22 // the kernel's
	count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || count < 1 || count > most {
		return 0, fmt.Errorf("not a whole number from 1 to %d", most)
	}
	return count, nil
}
