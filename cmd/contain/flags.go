package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/settings"
)

// A workload is a command and the settings that describe it.
type workload struct{ *settings.Workload }

// workloadFlags are the flags of a command that starts a workload. They are only noted
// as they are parsed, since those of a policy come first.
type workloadFlags struct {
	use   settings.Use
	given []settings.Value
}

// defineWorkload declares the settings that use can honour.
func defineWorkload(flags *pflag.FlagSet, use settings.Use) *workloadFlags {
	f := &workloadFlags{use: use}
	for _, s := range settings.For(use) {
		flag := flags.VarPF(&settingFlag{s, f}, s.Name, s.Short, "")
		if s.Kind == settings.Switch {
			flag.NoOptDefVal = "true"
		}
	}
	return f
}

// workload returns what the flags describe, as yet with no command.
func (f *workloadFlags) workload(cmd *contain.Cmd) (workload, error) {
	w, err := settings.Apply(cmd, f.use, f.given)
	return workload{w}, err
}

// wantJSON reports whether a refusal is to be printed as an object too.
func (f *workloadFlags) wantJSON() (wanted bool) {
	for _, v := range f.given {
		if v.Name == "json" {
			wanted, _ = strconv.ParseBool(v.Text)
		}
	}
	return wanted
}

// A settingFlag is a setting as a [pflag.Value].
type settingFlag struct {
	*settings.Setting
	flags *workloadFlags
}

func (s *settingFlag) Set(text string) error {
	s.flags.given = append(s.flags.given, settings.Value{Setting: s.Setting, Text: text})
	return nil
}

func (s *settingFlag) String() string { return "" }

func (s *settingFlag) Type() string {
	if s.Kind == settings.Switch {
		return "bool"
	}
	return s.Value
}

// settingOf returns nil for a flag that is a command's own.
func settingOf(flag *pflag.Flag) *settingFlag {
	s, _ := flag.Value.(*settingFlag)
	return s
}

// usageOf returns what the help says of a flag.
func usageOf(flag *pflag.Flag) string {
	switch s := settingOf(flag); {
	case s == nil:
		return flag.Usage
	case s.Repeats && s.Kind != settings.Words:
		return s.Help + "; may be repeated"
	default:
		return s.Help
	}
}

// define declares a flag of a command's own, which parse reads into target.
func define[T any](flags *pflag.FlagSet, target *T, parse func(string) (T, error), name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

// newFlags returns an empty set whose flags keep their order.
func newFlags(command string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(command, pflag.ContinueOnError)
	flags.SortFlags = false
	return flags
}

func oneName(command string, args []string) (string, error) {
	if len(args) != 1 {
		return "", fmt.Errorf("%s takes one workload's name; contain ps lists them", command)
	}
	return resolve(args[0]), nil
}

func noArguments(command string, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments; see: contain help %[1]s", command)
	}
	return nil
}
