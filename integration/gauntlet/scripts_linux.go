package gauntlet

import "iter"

// Scripts yields each escape's name and its script for the fixture. When the escape
// is complete, it holds a lock on the file "lock" and has published "escapee".
func Scripts() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, escape := range escapes {
			if !yield(escape.name, escape.script) {
				return
			}
		}
	}
}
