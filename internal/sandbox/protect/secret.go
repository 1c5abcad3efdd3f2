package protect

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/sandbox/redact"
)

// A Verdict says what a workload may see of a file.
type Verdict int

// The verdicts.
const (
	Harmless Verdict = iota // all of it
	Secret                  // nothing
	Redacted                // a copy without the secret
)

// maxExamined is how much of a file is read.
const maxExamined = 1 << 20

// Examine judges a file by the table of secrets. rest is the copy of one that is
// Redacted, in which a reference to one of the workload's variables, env, stays.
func Examine(name string, env []string) (rest string, verdict Verdict) {
	k := tables().secretKind(path.Base(path.Dir(name)), path.Base(name))
	if k == none {
		return "", Harmless
	}
	info, err := os.Stat(name)
	if err != nil || info.IsDir() { // .env is often a virtual environment
		return "", Harmless
	}
	if k == whole {
		return "", Secret
	} else if !info.Mode().IsRegular() {
		return "", Harmless
	}
	text, err := Read(name, maxExamined)
	secret := err != nil // its owner could open it again
	switch k {
	case key:
		secret = secret || strings.Contains(text, "PRIVATE KEY") && (!strings.HasPrefix(path.Base(name), "id_") || strings.HasPrefix(text, "-----"))
	case keyOrText:
		public := strings.Contains(text, "PUBLIC KEY") || strings.Contains(text, "CERTIFICATE")
		secret = secret || strings.Contains(text, "PRIVATE KEY") || !public && len(text) < 8<<10
	case mentioned:
		secret = secret || mentionsSecret(text)
	default:
		if secret = secret || info.Size() > maxExamined; !secret && mentionsSecret(text) {
			return redact.Settings(name, text, env), Redacted
		}
	}
	if secret {
		return "", Secret
	}
	return "", Harmless
}

// Read returns the start of a file that a workload may have made endless, or a FIFO.
func Read(name string, limit int64) (string, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	return string(content), err
}

// mentionsSecret reports whether text has a login in a URL, or goes on after a name such as _authToken or DB_PASSWORD.
func mentionsSecret(text string) bool {
	for line := range strings.Lines(text) {
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=:,(){}\"'", r) })
		if len(words) > 1 && slices.ContainsFunc(words[:len(words)-1], func(word string) bool { return word[0] != '/' && redact.Secret(word) }) {
			return true
		}
		if strings.HasPrefix(line, "BUNDLE_") && strings.Count(line, ":") > 1 && !strings.Contains(line, "://") { // HOST: "user:password"
			return true
		}
	}
	return redact.URLs(redact.Keys(text)) != text
}

// Quote makes one word for a shell.
func Quote(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@+,=") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
