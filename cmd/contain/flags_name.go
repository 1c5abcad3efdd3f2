package main

import "errors"

func (w *workload) defineName() {
	define(w.flags, &w.cmd.Name, parseName, "name", "let ps, stop and the other commands find it as `NAME`")
}

// parseName refuses the empty string, which is usually an unset shell variable.
func parseName(text string) (string, error) {
	if text == "" {
		return "", errors.New("want a name")
	}
	return text, nil
}
