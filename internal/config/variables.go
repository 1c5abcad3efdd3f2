package config

import (
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

// An Env is an environment, as NAME=VALUE. Its methods never change it.
type Env []string

// Lookup returns the value of a variable. Of several, the last counts.
func (e Env) Lookup(name string) (value string, ok bool) {
	for _, entry := range slices.Backward(e) {
		if key, value, _ := strings.Cut(entry, "="); sameName(key, name) {
			return value, true
		}
	}
	return "", false
}

// Get is Lookup for a caller to whom unset is empty.
func (e Env) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// With returns e with a variable set.
func (e Env) With(name, value string) Env { return append(e.Without(name), name+"="+value) }

// Without returns e without a variable.
func (e Env) Without(name string) Env {
	return slices.DeleteFunc(append(make(Env, 0, len(e)+1), e...), func(entry string) bool { return sameName(nameOf(entry), name) })
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

func sameName(a, b string) bool {
	return a == b || (runtime.GOOS == "windows" && strings.EqualFold(a, b))
}

// Apply removes what Unset matches, and then sets what Set gives. Clear is for the caller, who chooses env.
func (v Variables) Apply(env Env) Env {
	if len(v.Unset) > 0 {
		env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return v.Unsets(nameOf(entry)) })
	}
	for _, entry := range v.Set {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if ok {
			env = env.With(name, value)
		}
	}
	return env
}

// Missing lists the bare names in Set for which the caller has no value.
func (v Variables) Missing() (names []string) {
	for _, entry := range v.Set {
		if _, ok := os.LookupEnv(entry); !ok && !strings.Contains(entry, "=") {
			names = append(names, entry)
		}
	}
	return names
}

// Unsets reports whether any pattern in Unset matches name.
func (v Variables) Unsets(name string) bool {
	// To path.Match a slash is special, and no name can hold a NUL.
	plain := func(text string) string {
		if runtime.GOOS == "windows" {
			text = strings.ToUpper(text)
		}
		return strings.ReplaceAll(text, "/", "\x00")
	}
	return slices.ContainsFunc(v.Unset, func(pattern string) bool {
		matched, _ := path.Match(plain(pattern), plain(name)) // Validate refuses a bad pattern
		return matched
	})
}
