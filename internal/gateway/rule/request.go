package rule

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// maxPattern is the longest pattern for a path or a ref.
const maxPattern = 1024

// A Secret says where a variable's value may be sent.
type Secret struct {
	Name string
	To   Rule
}

// ParseSecret reads NAME@HOST[:PORT]. Its errors do not repeat what may be a value in place of a name.
func ParseSecret(text string) (Secret, error) {
	name, host, found := strings.Cut(text, "@")
	if !found || name == "" || strings.Trim(name, letters+digits+"_") != "" || strings.ContainsAny(name[:1], digits) {
		return Secret{}, errors.New("a secret is written as the name of a variable and a host, as in GITHUB_TOKEN@github.com")
	}
	to, err := Parse(host)
	return Secret{name, to}, err
}

const (
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters  = capitals + "abcdefghijklmnopqrstuvwxyz"
	digits   = "0123456789"
)

// A Request allows some HTTP requests to a host.
type Request struct {
	Method string // or "*"
	To     Rule
	path   []string // a pattern for each segment
}

// ParseRequest reads METHOD HOST[:PORT]/PATH.
func ParseRequest(text string) (Request, error) {
	r, err := parseRequest(text)
	if err != nil && !strings.Contains(text, "://") { // a URL may hold a password
		return r, fmt.Errorf("cannot allow %.200q: %w", text, err)
	}
	return r, err
}

func parseRequest(text string) (r Request, err error) {
	method, target, _ := strings.Cut(text, " ")
	host, path, hasPath := strings.Cut(target, "/")
	switch {
	case !hasPath || method == "" || strings.Contains(target, " ") || strings.Contains(target, "://"):
		return r, errors.New("a request is written as a method, a host and a path, as in 'GET api.example.com/v1/**'")
	case method != "*" && strings.Trim(method, capitals+"-") != "":
		return r, errors.New("its method must be in capitals, or * for any")
	case method == "CONNECT" || method == "TRACE":
		return r, errors.New("that method is never passed on")
	case strings.ContainsAny(path, "?#"):
		return r, errors.New("a query is not matched; write the path alone")
	case len(path) > maxPattern:
		return r, fmt.Errorf("its path is longer than %d bytes", maxPattern)
	}
	if r.To, err = parse(host); err != nil {
		return r, err
	}
	r.Method = method
	r.path, err = Segments("/" + path)
	if slices.ContainsFunc(r.path, func(segment string) bool { return segment != "**" && strings.Contains(segment, "**") }) {
		return r, errors.New("** must be a whole segment, as in /v1/**")
	}
	return r, err
}

// Segments splits a path as it is sent, and then decodes each part, so %2F separates nothing.
// It refuses a path that a server might resolve to another.
func Segments(path string) ([]string, error) {
	rest, rooted := strings.CutPrefix(path, "/")
	if !rooted {
		return nil, errors.New("the path does not begin with a slash")
	}
	segments := strings.Split(rest, "/")
	for i, raw := range segments {
		segment, err := url.PathUnescape(raw)
		switch lower := strings.ToLower(segment); {
		case err != nil:
			return nil, errors.New("the path has a malformed escape")
		case segment == "" && i < len(segments)-1:
			return nil, errors.New("the path has an empty segment")
		case strings.ContainsFunc(segment, func(r rune) bool { return r < ' ' || r == '\\' || r == 0x7f }):
			return nil, errors.New("the path has a backslash or a control character")
		case strings.Contains(lower, "%2e") || strings.Contains(lower, "%2f") || strings.Contains(lower, "%5c"):
			return nil, errors.New("the path is escaped twice")
		}
		for part := range strings.SplitSeq(segment, "/") {
			if part, _, _ = strings.Cut(part, ";"); part == "." || part == ".." { // Java's servers drop what follows a semicolon
				return nil, errors.New("the path has a dot segment")
			}
		}
		segments[i] = segment
	}
	return segments, nil
}

// Allows reports whether the rule is for this request. The path is as [Segments] returns it.
func (r Request) Allows(method, host string, port int, path []string) bool {
	return (r.Method == "*" || r.Method == method) && Set{r.To}.Allows(host, port) &&
		match(r.path, path, func(p string) bool { return p == "**" }, matchText)
}

// namesGit reports whether the rule is about a repository's own requests.
func (r Request) namesGit() bool {
	return slices.ContainsFunc(r.path, func(segment string) bool {
		return strings.HasSuffix(segment, ".git") || segment == "git-upload-pack" || segment == "git-receive-pack"
	})
}

func matchText(pattern, text string) bool {
	return match([]byte(pattern), []byte(text), func(p byte) bool { return p == '*' }, func(p, b byte) bool { return p == b })
}

// match compares a sequence with a pattern in which a star stands for any run of elements.
// It only ever returns to the latest star, so it takes at most the product of their lengths.
func match[E any](pattern, sequence []E, isStar func(E) bool, same func(pattern, element E) bool) bool {
	p, star, resume := 0, -1, 0
	for s := 0; s < len(sequence); {
		switch {
		case p < len(pattern) && isStar(pattern[p]):
			star, resume, p = p, s, p+1
		case p < len(pattern) && same(pattern[p], sequence[s]):
			p, s = p+1, s+1
		case star < 0:
			return false
		default:
			resume++
			p, s = star+1, resume
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(e E) bool { return !isStar(e) })
}

// CheckRef reports what is wrong with a pattern for refs, in which * also matches slashes, as in a refspec.
func CheckRef(pattern string) error {
	if len(pattern) > maxPattern || !isRef(strings.ReplaceAll(pattern, "*", "x")) {
		return fmt.Errorf("cannot allow a push to %.200q: write a whole ref, as in 'refs/heads/agent/*'", pattern)
	}
	return nil
}

func isRef(name string) bool {
	return strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, "/") &&
		!strings.Contains(name, "..") && !strings.Contains(name, "//") && !strings.Contains(name, "/.") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?*[\`, r) })
}

// A Web is the rules that can be held only by reading requests. The zero Web has none.
type Web struct {
	Secrets  []Secret
	Requests []Request
	Refs     []string
}

// ParseWeb reads the lists of secrets, requests and refs.
func ParseWeb(secrets, requests, refs []string) (w Web, err error) {
	const maxSecrets = 64
	switch {
	case len(secrets) > maxSecrets:
		return w, fmt.Errorf("there are %d secrets, and the most is %d", len(secrets), maxSecrets)
	case max(len(requests), len(refs)) > MaxRules:
		return w, fmt.Errorf("more than %d requests or refs are allowed", MaxRules)
	}
	w = Web{make([]Secret, len(secrets)), make([]Request, len(requests)), refs}
	for i := 0; i < len(secrets) && err == nil; i++ {
		w.Secrets[i], err = ParseSecret(secrets[i])
	}
	for i := 0; i < len(requests) && err == nil; i++ {
		w.Requests[i], err = ParseRequest(requests[i])
	}
	for i := 0; i < len(refs) && err == nil; i++ {
		err = CheckRef(refs[i])
	}
	return w, err
}

// Hosts returns those that the rules name, and so allow.
func (w Web) Hosts() (hosts Set) {
	for _, s := range w.Secrets {
		hosts = append(hosts, s.To)
	}
	for _, r := range w.Requests {
		hosts = append(hosts, r.To)
	}
	return hosts
}

// Reads reports whether the requests to a port must be read. A host that is narrowed
// is so at the web's own ports too, whichever port its rules name.
func (w Web) Reads(host string, port int) bool {
	return w.Hosts().Allows(host, port) || ((port == HTTPPort || port == HTTPSPort) && w.Narrows(host))
}

// Narrows reports whether host gets only some requests.
func (w Web) Narrows(host string) bool {
	return slices.ContainsFunc(w.Requests, func(r Request) bool { return r.To.matches(host) }) || w.limitsToGit(host)
}

func (w Web) limitsToGit(host string) bool {
	return len(w.Refs) > 0 && slices.ContainsFunc(w.Secrets, func(s Secret) bool { return s.To.matches(host) })
}

// Allows reports whether a request may go to a host that is narrowed. git says that it is one of
// Git's. Those need no rule where pushes are judged, unless the host's rules name repositories.
func (w Web) Allows(method, host string, port int, path []string, git bool) bool {
	return slices.ContainsFunc(w.Requests, func(r Request) bool { return r.Allows(method, host, port, path) }) ||
		(git && w.limitsToGit(host) && !slices.ContainsFunc(w.Requests, func(r Request) bool { return r.To.matches(host) && r.namesGit() }))
}

// AllowsPush reports whether a ref may be changed.
func (w Web) AllowsPush(ref string) bool {
	return isRef(ref) && slices.ContainsFunc(w.Refs, func(pattern string) bool { return matchText(pattern, ref) })
}

// Sends reports whether the named secret may go to a port of host.
func (w Web) Sends(name, host string, port int) bool {
	return slices.ContainsFunc(w.Secrets, func(s Secret) bool { return s.Name == name && Set{s.To}.Allows(host, port) })
}

// SSH returns a rule that allows SSH's own port, if there is one.
func (s Set) SSH() (host string, found bool) {
	const port = 22
	if i := slices.IndexFunc(s, func(r Rule) bool { return slices.Contains(r.Ports, port) }); i >= 0 {
		return Join(s[i].Host, port), true
	}
	return "", false
}
