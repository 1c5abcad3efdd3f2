package printable

import "strings"

// Command joins and escapes arguments, and quotes those whose bounds would not show.
func Command(args []string) string {
	var words []string
	for _, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " '") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, Escape(arg))
	}
	return strings.Join(words, " ")
}

// Shorten cuts the middle out of a text of more than limit characters.
func Shorten(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:limit/2]) + "…" + string(runes[len(runes)-(limit-1)/2:])
}
