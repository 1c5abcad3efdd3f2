package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf16"

	"github.com/contain/contain/internal/printable"
	"github.com/contain/contain/report"
)

func (w *workload) defineName() {
	define(w.flags, &w.cmd.Name, parseName, "name", "let ps, stop and the other commands find it as `NAME`")
}

func namedCommands() []command {
	return []command{
		startCommand(), psCommand(), treeCommand(), logsCommand(), stopCommand(), waitCommand(),
		pauseCommand(), resumeCommand(), gcCommand(), doctorCommand(), completionCommand(), candidatesCommand(),
	}
}

// parseName refuses the empty string, which is usually an unset shell variable.
func parseName(text string) (string, error) {
	if text == "" {
		return "", errors.New("want a name")
	}
	return text, nil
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

// jsonVersion is in every JSON object that a command prints. Fields are only ever added.
const jsonVersion = report.Version

// printJSON also escapes what JSON allows but a terminal would act on.
func printJSON(value any) error {
	var text, safe strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range text.String() {
		if r < '\x7f' || printable.Escape(string(r)) == string(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return show(safe.String())
}

func show(text string) error {
	_, err := os.Stdout.WriteString(text)
	return err
}
