// Package redact copies a tool's settings without their secrets.
//
// A secret is the value of a setting whose name says so, the user and password of
// a URL, or a private key. Comments go too, since old tokens linger in them.
package redact

import (
	"path/filepath"
	"slices"
	"strings"
)

// Settings returns content without its secrets. name tells the format: XML, or
// else lines of keys and values, as in INI, YAML and Java's properties. A secret that is
// only a reference such as ${TOKEN} stays if env, the workload's variables, defines it.
// What cannot be parsed is left out.
func Settings(name, content string, env []string) string {
	if filepath.Ext(name) == ".xml" {
		return fromXML(content)
	}
	return fromLines(content, env)
}

// Secret reports whether a setting or a file of this name is taken to hold a secret.
func Secret(name string) bool {
	name = strings.ToLower(strings.Trim(name, " \t\"'-"))
	if strings.HasSuffix(name, ":registry") { // of a scope, which may have any name
		return false
	}
	if strings.HasPrefix(name, "//") { // npm's settings for one registry, which are all about logging in
		return true
	}
	for _, word := range []string{"token", "passw", "passphrase", "secret", "credential", "apikey", "accesskey", "privatekey", "signingkey", "authident", "authorization", "httpheaders"} {
		if strings.Contains(name, word) {
			return true
		}
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' })
	return len(words) > 0 && slices.Contains([]string{"auth", "key", "pass", "pwd", "otp", "pat"}, words[len(words)-1]) && name != "always-auth"
}

// URLs returns text with no user, password or secret parameter in any of its URLs.
// The user of an SSH address is no secret, and stays.
func URLs(text string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "://")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		end := strings.IndexAny(rest+" ", " \t\r\n\"'<>")
		if next := strings.Index(rest[:end], "://"); next >= 0 { // a list
			end = max(strings.LastIndexAny(rest[:next], ",|;=/"), 0)
		}
		address := rest[:end]
		authority, _, _ := strings.Cut(address, "/")
		at := strings.LastIndexByte(authority, '@')
		if _, port, ok := strings.Cut(authority, ":"); at < 0 && ok && authority[0] != '[' && strings.Trim(port, "0123456789") != "" {
			at = strings.IndexByte(address, '@') // the password has a slash
		}
		if at >= 0 && (!strings.HasSuffix(before, "ssh") || strings.Contains(address[:at], ":")) {
			address = address[at+1:]
		}
		if parts := strings.SplitN(address, "/", 4); len(parts) == 4 && parts[1] == "t" && len(parts[2]) >= 32 { // Conda's HOST/t/TOKEN/CHANNEL
			address = parts[0] + "/" + parts[3]
		}
		if path, query, ok := strings.Cut(address, "?"); ok {
			kept := slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool {
				name, _, _ := strings.Cut(parameter, "=")
				return Secret(name) || name == "sig"
			})
			address = strings.TrimSuffix(path+"?"+strings.Join(kept, "&"), "?")
		}
		out.WriteString("://" + address)
		text = rest[end:]
	}
}

// Keys returns text without its private keys in PEM form.
func Keys(text string) string {
	var out strings.Builder
	inKey := false
	for line := range strings.Lines(text) {
		marks := strings.Contains(line, "PRIVATE KEY")
		inKey = inKey || marks && strings.Contains(line, "-----BEGIN")
		if !inKey {
			out.WriteString(line)
		}
		inKey = inKey && (!marks || !strings.Contains(line, "-----END"))
	}
	return out.String()
}

// Options returns a command line's options without those that are secrets, as -Dproxy.password=x is.
func Options(text string) string {
	var kept []string
	dropping, quotes := false, 0
	for word := range strings.FieldsSeq(text) {
		if quotes%2 == 0 && strings.HasPrefix(strings.TrimLeft(word, `"'`), "-") {
			name, _, _ := strings.Cut(word, "=")
			dropping = Secret(name) && name != "-Djavax.net.ssl.trustStorePassword" // which guards only public certificates
		}
		quotes += strings.Count(word, `"`) + strings.Count(word, "'")
		if !dropping {
			kept = append(kept, URLs(word))
		}
	}
	return strings.Join(kept, " ")
}

func fromLines(content string, env []string) string {
	var out strings.Builder
	dropped, continued := -1, false // the indentation of the secret whose value may go on
	for line := range strings.Lines(Keys(content)) {
		text := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if text == "" {
			out.WriteString(line)
			continue
		}
		if text[0] == '#' || text[0] == ';' {
			continue
		}
		if !continued && (dropped < 0 || indent <= dropped) {
			if dropped = -1; !holdsSecret(URLs(text), env) {
				out.WriteString(URLs(withoutComment(line)))
				continue
			}
			dropped = indent
		}
		continued = strings.HasSuffix(text, `\`)
	}
	return out.String()
}

func withoutComment(line string) string {
	if i := strings.Index(line, " #"); i >= 0 && strings.Count(line[:i], `"`)%2 == 0 && strings.Count(line[:i], "'")%2 == 0 {
		return line[:i] + "\n"
	}
	return line
}

func holdsSecret(line string, env []string) bool {
	if line[0] == '[' {
		return false
	}
	end := len(line)
	for _, separator := range []string{"=", " ", "\t"} {
		if i := strings.Index(strings.TrimPrefix(line, "- "), separator); i >= 0 {
			end = min(end, i+len(line)-len(strings.TrimPrefix(line, "- ")))
		}
	}
	key, value := line[:end], strings.Trim(line[end:], "= \t\"'")
	if value == "" && strings.HasSuffix(key, ":") && strings.Contains(key, "//") {
		return false // in YAML, a registry whose settings follow
	} else if strings.Contains(key, "://") && (value == "" || strings.Contains(key, "?")) {
		return false // one of a list of URLs
	}
	if !Secret(key) {
		// YAML can have several settings in one line.
		return strings.HasPrefix(value, "{") && slices.ContainsFunc(strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("{,: ", r) }), Secret)
	}
	variable, ok := strings.CutPrefix(value, "${")
	variable, closed := strings.CutSuffix(variable, "}")
	return !ok || !closed || !slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, variable+"=") })
}

func fromXML(content string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(content, "<")
		out.WriteString(before)
		if !found {
			return URLs(out.String())
		}
		name := rest[:strings.IndexAny(rest+">", " \t\r\n>")]
		tag, after, _ := strings.Cut(rest, ">")
		switch {
		case strings.HasPrefix(rest, "!--"):
			_, content, _ = strings.Cut(rest, "-->")
		case strings.HasSuffix(tag, "/"): // its attributes may be a key and its value
			if content = after; !slices.ContainsFunc(strings.FieldsFunc(tag, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'=", r) }), func(word string) bool { return word != "key" && Secret(word) }) {
				out.WriteString("<" + tag + ">")
			}
		case name == "servers" || Secret(name) && name[0] != '/': // Maven's servers are logins
			_, content, _ = strings.Cut(rest, "</"+name)
			_, content, _ = strings.Cut(content, ">")
		default:
			out.WriteString("<" + tag + ">")
			content = after
		}
	}
}
