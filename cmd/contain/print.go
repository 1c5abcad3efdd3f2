package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode/utf16"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// jsonVersion is in every JSON object that a command prints. Fields are only ever added.
const jsonVersion = report.Version

func printJSON(value any) error {
	text, err := formatJSON(value)
	if err != nil {
		return err
	}
	return show(text)
}

// formatJSON also escapes what JSON allows but a terminal would act on.
func formatJSON(value any) (string, error) {
	var text, safe strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return "", err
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
	return safe.String(), nil
}

func show(text string) error {
	_, err := os.Stdout.WriteString(text)
	return err
}
