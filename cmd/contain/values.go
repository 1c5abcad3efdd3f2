package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/signals"
)

// define declares a flag that parse reads into target.
func define[T any](flags *pflag.FlagSet, target *T, parse func(string) (T, error), name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

// A choice is one value of a flag that has few.
type choice[T any] struct {
	name  string
	value T
}

// defineChoice declares a flag that takes one of choices.
func defineChoice[T any](flags *pflag.FlagSet, target *T, choices []choice[T], name, usage string) {
	define(flags, target, oneOf(choices), name, usage)
	suggest(flags, name, namesOf(choices))
}

// suggest gives a shell's completion the values of a flag.
func suggest(flags *pflag.FlagSet, name string, values []string) {
	flags.Lookup(name).Annotations = map[string][]string{suggestions: values}
}

const suggestions = "suggestions"

func namesOf[T any](choices []choice[T]) (names []string) {
	for _, c := range choices {
		names = append(names, c.name)
	}
	return names
}

func oneOf[T any](choices []choice[T]) func(string) (T, error) {
	return func(text string) (value T, err error) {
		names := namesOf(choices)
		if i := slices.Index(names, text); i >= 0 {
			return choices[i].value, nil
		}
		last := len(names) - 1
		return value, fmt.Errorf("want %s or %s", strings.Join(names[:last], ", "), names[last])
	}
}

func parseSignal(text string) (os.Signal, error) {
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	sig := signals.Number("SIG" + name)
	if n, err := strconv.Atoi(name); err == nil {
		sig = syscall.Signal(n)
	}
	if sig < 1 || sig > signals.Last {
		return nil, errors.New("want a signal such as TERM, SIGINT or 15")
	}
	return sig, nil
}

var activities = []choice[contain.Activity]{{"output", contain.OnOutput}, {"cpu", contain.OnCPU}, {"io", contain.OnIO}}

func parseActivity(text string) (set contain.Activity, err error) {
	for name := range strings.SplitSeq(text, ",") {
		sign, err := oneOf(activities)(strings.TrimSpace(name))
		if err != nil {
			return 0, fmt.Errorf("%w, or several with commas between", err)
		}
		set |= sign
	}
	return set, nil
}

func parsePID(text string) (int, error) {
	pid, err := strconv.ParseInt(text, 10, 32)
	if err != nil || pid < 1 {
		return 0, errors.New("want a process ID")
	}
	return int(pid), nil
}

// nonEmpty refuses the empty string, which is usually an unset shell variable.
func nonEmpty(what string) func(string) (string, error) {
	return func(text string) (string, error) {
		if text == "" {
			return "", errors.New("want " + what)
		}
		return text, nil
	}
}

func parsePath(text string) (string, error) {
	path, err := nonEmpty("a path")(text)
	return path, cmp.Or(err, checkPath(path))
}

func oneName(command string, args []string) (string, error) {
	if len(args) != 1 {
		return "", fmt.Errorf("%s takes one workload's name; contain ps lists them", command)
	}
	return args[0], nil
}

func noArguments(command string, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments; see: contain help %[1]s", command)
	}
	return nil
}
