package main

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// forever stands for "inf" and all that is longer. Sums of two do not overflow.
	forever = 100 * 365 * day
)

var errDuration = errors.New("want a duration such as 90, 1.5, 500ms, 1m30s or 2d")

// parseDuration reads what Go's and GNU timeout's notations allow between them.
func parseDuration(text string) (time.Duration, error) {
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
	d, err := parseDuration(text)
	if err == nil && d == 0 {
		return 0, errors.New("a limit cannot be zero")
	}
	return d, err
}

// zeroMeans parses a duration whose zero the library spells differently.
func zeroMeans(none time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		return cmp.Or(d, none), err
	}
}
