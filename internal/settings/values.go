package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/overlay"
)

// store makes a setting that reads its text into a field.
func store[T any](parse func(string) (T, error), field func(*Workload) *T) func(*Workload, string) error {
	return func(w *Workload, text string) (err error) {
		*field(w), err = parse(text)
		return err
	}
}

// add makes one that appends to a list.
func add[T any](parse func(string) (T, error), field func(*Workload) *[]T) func(*Workload, string) error {
	return func(w *Workload, text string) error {
		value, err := parse(text)
		*field(w) = append(*field(w), value)
		return err
	}
}

// checked reads text that check accepts.
func checked(check func(string) error) func(string) (string, error) {
	return func(text string) (string, error) { return text, check(text) }
}

func anyText(text string) (string, error) { return text, nil }

// nonEmpty refuses the empty string, which is usually an unset shell variable.
func nonEmpty(what string) func(string) (string, error) {
	return checked(func(text string) error {
		if text == "" {
			return errors.New("want " + what)
		}
		return nil
	})
}

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("want true or false")
	}
	return on, nil
}

// choices are the values of a setting that has few.
type choices[T any] []struct {
	name  string
	value T
}

func (c choices[T]) names() (names []string) {
	for _, choice := range c {
		names = append(names, choice.name)
	}
	return names
}

func (c choices[T]) parse(text string) (value T, err error) {
	names := c.names()
	if i := slices.Index(names, text); i >= 0 {
		return c[i].value, nil
	}
	last := len(names) - 1
	return value, fmt.Errorf("want %s or %s", strings.Join(names[:last], ", "), names[last])
}

func activities() choices[contain.Activity] {
	return choices[contain.Activity]{{"output", contain.OnOutput}, {"cpu", contain.OnCPU}, {"io", contain.OnIO}}
}

func parseActivity(text string) (set contain.Activity, err error) {
	for name := range strings.SplitSeq(text, ",") {
		sign, err := activities().parse(strings.TrimSpace(name))
		if err != nil {
			return 0, fmt.Errorf("%w, or several with commas between", err)
		}
		set |= sign
	}
	return set, nil
}

// ParseSignal reads a signal's name or number.
func ParseSignal(text string) (os.Signal, error) {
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

// UsualSignals lists those that this system has.
func UsualSignals() []string {
	return slices.DeleteFunc([]string{"TERM", "INT", "QUIT", "HUP", "USR1", "USR2"}, func(name string) bool { return signals.Number("SIG"+name) == 0 })
}

func parsePID(text string) (int, error) {
	pid, err := strconv.ParseInt(text, 10, 32)
	if err != nil || pid < 1 {
		return 0, errors.New("want a process ID")
	}
	return int(pid), nil
}

func parseRegexp(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, errors.New("want a regular expression")
	}
	return regexp.Compile(text)
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("want a port from 1 to 65535")
	}
	return int(port), nil
}

func parsePublished(text string) (contain.PublishedPort, error) {
	outer, inner, both := strings.Cut(text, ":")
	if !both {
		inner = outer
	}
	outside, outsideErr := parsePort(outer)
	inside, insideErr := parsePort(inner)
	if outsideErr != nil || insideErr != nil {
		return contain.PublishedPort{}, errors.New("write a port from 1 to 65535, such as 5173, or the machine's port and then the sandbox's, such as 8080:5173")
	}
	return contain.PublishedPort{Outside: outside, Inside: inside}, nil
}

func checkHost(text string) error {
	_, err := rule.Parse(text)
	return err
}

// ParsePath refuses a path that is empty, or leads to a descriptor that the caller did not pass.
func ParsePath(text string) (string, error) {
	path, err := nonEmpty("a path")(text)
	return path, cmp.Or(err, checkPath(path))
}

// parseDirectory refuses what cannot be entered, for which the launch would blame the program.
func parseDirectory(text string) (string, error) {
	dir, err := ParsePath(text)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(dir + "/.") // the dot takes permission to enter
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", failed.Err
	} else if err == nil && !info.IsDir() {
		return "", errors.New("not a directory")
	}
	return dir, err
}

func overlays() []string {
	names, _ := overlay.Names() // a shell has no place for an error
	return names
}

func protections() (names []string) {
	for _, protection := range contain.Protections() {
		names = append(names, protection.Name)
	}
	return names
}

func parseMaxOutput(text string) (int64, error) {
	const most = 1 << 30 // it is held in memory
	size, err := parseSize(text)
	if err == nil && size > most {
		return 0, errors.New("at most 1G can be kept")
	}
	return size, err
}
