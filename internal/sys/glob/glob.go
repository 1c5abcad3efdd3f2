// Package glob matches and finds paths by pattern. The supervisor uses it, so it
// cannot build on path/filepath, as the libraries for this do.
//
// A pattern is that of [path.Match], in which an element of ** also stands for
// any number of directories. Wildcards match names that begin with a dot.
package glob

import (
	"path"
	"strings"
)

const special = `*?[\`

// IsPattern reports whether text could match anything but itself.
func IsPattern(text string) bool { return strings.ContainsAny(text, special) }

// Quote returns the pattern that matches only name.
func Quote(name string) string {
	var quoted strings.Builder
	for i := range len(name) {
		if strings.IndexByte(special, name[i]) >= 0 {
			quoted.WriteByte('\\')
		}
		quoted.WriteByte(name[i])
	}
	return quoted.String()
}

// Split divides a pattern into the path before its first wildcard, and the rest.
func Split(pattern string) (fixed, rest string) {
	var name []byte
	end, restAt := 0, 0
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern):
			i++
		case c == '*' || c == '?' || c == '[':
			return string(name[:end]), pattern[restAt:]
		case c == '/':
			end, restAt = max(len(name), 1), i+1
		}
		name = append(name, pattern[i])
	}
	return string(name), ""
}

// Check reports whether pattern is malformed.
func Check(pattern string) error {
	for element := range strings.SplitSeq(pattern, "/") {
		if _, err := path.Match(element, ""); err != nil {
			return err
		}
	}
	return nil
}

// Match reports whether the whole of name matches pattern.
func Match(pattern, name string) bool {
	elements := strings.Split(pattern, "/")
	at := begin(elements)
	for part := range strings.SplitSeq(name, "/") {
		at = at.next(elements, part)
	}
	return at.has(len(elements))
}

// positions are the places in a pattern that a path can have reached, in rising order.
type positions []int

func begin(elements []string) positions { return positions(nil).add(elements, 0) }

func (p positions) has(i int) bool { return len(p) > 0 && p[len(p)-1] >= i }

func (p positions) add(elements []string, i int) positions {
	for ; ; i++ {
		if !p.has(i) {
			p = append(p, i)
		}
		if i == len(elements) || elements[i] != "**" {
			return p
		}
	}
}

// next returns the positions after one more element of a path.
func (p positions) next(elements []string, name string) (after positions) {
	for _, i := range p {
		if i == len(elements) {
			continue
		}
		if elements[i] == "**" {
			after = after.add(elements, i)
		} else if matched, _ := path.Match(elements[i], name); matched {
			after = after.add(elements, i+1)
		}
	}
	return after
}

// Beneath reports whether name is dir or lies inside it. Both are clean.
func Beneath(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
