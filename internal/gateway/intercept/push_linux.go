package intercept

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxCommands is the most bytes of the commands that precede a pack: about 10,000 refs.
	maxCommands = 1 << 20
	maxRef      = 1024

	fetchService, pushService = "git-upload-pack", "git-receive-pack"
)

// isGit reports whether a request has exactly the form of one in Git's smart HTTP protocol.
func isGit(r *http.Request) bool {
	return slices.ContainsFunc([]string{fetchService, pushService}, func(service string) bool {
		if r.Method == http.MethodGet {
			return strings.HasSuffix(r.URL.EscapedPath(), "/info/refs") && r.URL.RawQuery == "service="+service && r.Header.Get("Upgrade") == ""
		}
		return r.Method == http.MethodPost && strings.HasSuffix(r.URL.EscapedPath(), "/"+service) && r.URL.RawQuery == "" &&
			slices.Equal(r.Header["Content-Type"], []string{"application/x-" + service + "-request"})
	})
}

// mayPush errs towards yes, as lenient servers do.
func mayPush(r *http.Request) bool {
	hints := strings.ToLower(r.URL.Path + " " + r.URL.Query().Get("service") + " " + strings.Join(r.Header["Content-Type"], " "))
	return r.ContentLength != 0 && strings.Contains(hints, pushService)
}

// A push is the commands at the start of a request to git-receive-pack.
type push struct {
	refs         []string
	capabilities []string
}

// read reads up to the flush packet that ends the commands, and no further.
func (p *push) read(from io.Reader) error {
	for from = io.LimitReader(from, maxCommands); ; {
		line, flush, err := readPacket(from)
		if err != nil {
			return fmt.Errorf("its commands are malformed, or longer than %d bytes", maxCommands)
		} else if flush {
			return nil
		}
		command, capabilities, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\x00")
		p.capabilities = append(p.capabilities, strings.Fields(capabilities)...)
		switch words := strings.Split(command, " "); {
		case command == "push-cert":
			return errors.New("a signed push cannot be judged")
		case len(words) == 2 && words[0] == "shallow" && isObject(words[1]):
		case len(words) == 3 && isObject(words[0]) && isObject(words[1]) && words[2] != "" && len(words[2]) <= maxRef:
			p.refs = append(p.refs, words[2])
		default:
			return errors.New("one of its commands is malformed")
		}
	}
}

// checkOptions reads the list that may follow the commands. With an option, a forge merges a branch or makes a repository public.
func (p *push) checkOptions(from io.Reader) error {
	if !strings.Contains(strings.Join(p.capabilities, " "), "push-options") {
		return nil
	}
	if _, flush, err := readPacket(from); err != nil || !flush {
		return errors.New("a push option could change other refs")
	}
	return nil
}

func readPacket(from io.Reader) (line string, flush bool, err error) {
	var head [4]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return "", false, err
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	if err != nil || size == 0 {
		return "", true, err
	} else if size <= uint64(len(head)) {
		return "", false, strconv.ErrRange
	}
	data := make([]byte, int(size)-len(head))
	_, err = io.ReadFull(from, data)
	return string(data), false, err
}

func isObject(name string) bool {
	const sha1, sha256 = 40, 64
	return (len(name) == sha1 || len(name) == sha256) && strings.Trim(name, "0123456789abcdef") == ""
}

// A refusedRef is the error for a push that would change it.
type refusedRef string

func (r refusedRef) Error() string {
	return "a push to " + strconv.Quote(string(r)) + " is not allowed"
}

// judgePush leaves the body as it was.
func (x *exchange) judgePush() error {
	if len(x.in.Header["Content-Encoding"]) > 0 {
		return errors.New("a compressed push cannot be judged") // and Git sends none
	}
	var commands bytes.Buffer
	from := io.TeeReader(x.in.Body, &commands)
	x.push = new(push)
	if err := x.push.read(from); err != nil {
		return err
	}
	if err := x.push.checkOptions(from); err != nil {
		return err
	}
	x.in.Body = readCloser{io.MultiReader(&commands, x.in.Body), x.in.Body}
	if i := slices.IndexFunc(x.push.refs, func(ref string) bool { return !x.rules.AllowsPush(ref) }); i >= 0 {
		return refusedRef(x.push.refs[i])
	}
	return nil
}

// refusePush answers as a server's hook would, so that Git prints the reason beside each ref.
func (x *exchange) refusePush(w http.ResponseWriter, why error, remedy string) {
	const flush, data, message, longest = "0000", "\x01", "\x02", 995
	packet := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	has := func(capability string) bool { return slices.Contains(x.push.capabilities, capability) }
	_, _ = io.Copy(io.Discard, x.in.Body) // Git reads no answer until it has sent its pack
	if !has("report-status") && !has("report-status-v2") {
		http.Error(w, "contain: the sandbox refused this push: "+why.Error(), http.StatusForbidden)
		return
	}
	var status bytes.Buffer
	if len(x.push.refs) > 0 {
		status.WriteString(packet("unpack ok\n"))
	} else {
		status.WriteString(packet("unpack contain: " + why.Error() + "\n"))
	}
	_, forRef := errors.AsType[refusedRef](why)
	for _, ref := range x.push.refs {
		reason := why.Error()
		if !x.rules.AllowsPush(ref) {
			reason = "the sandbox does not allow a push to this ref"
		} else if forRef {
			reason = "another ref in this push is not allowed"
		}
		status.WriteString(packet("ng " + ref + " contain: " + reason + "\n"))
	}
	status.WriteString(flush)
	w.Header().Set("Content-Type", "application/x-"+pushService+"-result")
	if !has("side-band-64k") && !has("side-band") {
		_, _ = status.WriteTo(w) // a client that has left needs no answer
		return
	}
	text := "contain: this sandbox may push to " + strings.Join(x.rules.Refs, ", ")
	if remedy != "" {
		text += "; to allow more: " + remedy
	}
	var answer bytes.Buffer
	for part := range slices.Chunk([]byte(text+"\n"), longest) {
		answer.WriteString(packet(message + string(part)))
	}
	for part := range slices.Chunk(status.Bytes(), longest) {
		answer.WriteString(packet(data + string(part)))
	}
	answer.WriteString(flush)
	_, _ = answer.WriteTo(w) // likewise
}
