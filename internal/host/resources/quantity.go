// Package resources reads limits as people write them: quantities on a command
// line, and files that hold the OCI runtime specification's LinuxResources.
package resources

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

// ParseSize reads a positive number of bytes such as 512M, 512mb, 512MiB or 1.5G.
// Every unit is binary, as Docker reads it.
func ParseSize(text string) (int64, error) {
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

// CPUPeriod is the period, in microseconds, of the quota that [ParseCPUs] returns.
const CPUPeriod = 100_000

// ParseCPUs reads a number of processors, such as 0.5 or 2, and returns it as a
// quota in microseconds.
func ParseCPUs(text string) (int64, error) {
	const least, most = 0.01, 1 << 20 // the kernel's least quota is a millisecond
	number, rest := splitNumber(text)
	cpus, err := strconv.ParseFloat(number, 64)
	if err != nil || rest != "" {
		return 0, errors.New("not a number of CPUs such as 0.5 or 2")
	}
	if cpus < least || cpus > most {
		return 0, fmt.Errorf("the number of CPUs must be from %v to %v", least, most)
	}
	return int64(math.Round(cpus * CPUPeriod)), nil
}

// ParsePIDs reads a positive number of processes.
func ParsePIDs(text string) (int64, error) {
	const most = 1 << 22 // the kernel's
	count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || count < 1 || count > most {
		return 0, fmt.Errorf("not a whole number from 1 to %d", most)
	}
	return count, nil
}
