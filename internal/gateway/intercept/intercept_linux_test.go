package intercept

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/contain/contain/internal/wire"
)

const value, placeholder = "tok_dummy/+0123456789", "tok_XXXXXXXXXXXXXXXXX"

func TestAuthorityVouchesOnlyForItsHosts(t *testing.T) {
	for hosts, verdicts := range map[string]map[string]bool{
		"a.example.com *.b.example.com": {"a.example.com": true, "x.b.example.com": true, "example.com": false, "192.0.2.1": false, "localhost": false},
		"192.0.2.1":                     {"192.0.2.1": true, "192.0.2.2": false, "2001:db8::1": false, "example.com": false},
		"localhost":                     {"localhost": true, "::1": true, "example.com": false},
	} {
		certificate, key, _ := newAuthority(strings.Fields(hosts))
		pair, err := tls.X509KeyPair(toPEM("CERTIFICATE", certificate), toPEM("PRIVATE KEY", key))
		if err != nil {
			t.Fatal(err)
		}
		i, roots := issuer{authority: pair, issued: map[string]*tls.Certificate{}}, x509.NewCertPool()
		roots.AddCert(pair.Leaf)
		for host, want := range verdicts {
			leaf, _ := i.certificate(host)
			if _, err := leaf.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != want {
				t.Errorf("an authority for %s, and %s: %v", hosts, host, err)
			}
		}
	}
}

func TestValueCannotBePrinted(t *testing.T) {
	settings := &wire.Interception{Values: []wire.Secret{{Name: "A", Value: value}}, Key: value}
	text, _ := json.Marshal(settings)
	if all := fmt.Sprintf("%s %v %+[2]v %#[2]v %q", text, settings, settings.Key); strings.Contains(all, "dummy") {
		t.Error(all)
	}
}

// FuzzScrubber checks that how a stream is cut makes no difference.
func FuzzScrubber(f *testing.F) {
	f.Add("tok_", "\ntok", uint8(7))
	f.Add("", "", uint8(0))
	needles := needlesFor(value, placeholder)
	f.Fuzz(func(t *testing.T, before, after string, cut uint8) {
		text := before + value + after
		want, at := []byte(text), int(cut)%len(text)
		scrub(needles, want)
		for _, from := range []io.Reader{
			io.MultiReader(strings.NewReader(text[:at]), iotest.DataErrReader(strings.NewReader(text[at:]))), iotest.OneByteReader(strings.NewReader(text)),
		} {
			if got, _ := io.ReadAll(&scrubber{needles: needles, from: from}); !bytes.Equal(got, want) || bytes.Contains(got, []byte(value)) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

func TestWhatIsHeldBackTellsNothing(t *testing.T) {
	needles := needlesFor(value, placeholder)
	if right, wrong := unfinished(needles, []byte("a tok_dum")), unfinished(needles, []byte("a tok_xyz")); right != 7 || wrong != right {
		t.Errorf("a right guess holds %d bytes, and a wrong one %d", right, wrong)
	}
}

func TestWholeEventIsNotHeldBack(t *testing.T) {
	for _, event := range []string{"tok\n", `{"tokens":3}`, "<p>tok</p>"} {
		if held := unfinished(needlesFor(value, placeholder), []byte(event)); held != 0 {
			t.Errorf("%d bytes of %q are held", held, event)
		}
	}
	if held := unfinished(needlesFor("two words", placeholder), []byte("a two w")); held != 5 {
		t.Errorf("%d bytes of a secret with a space are held", held)
	}
}

func TestSecretInFragmentsOfAMessage(t *testing.T) {
	frame := func(kind byte, payload string) string { return string([]byte{kind, byte(len(payload))}) + payload }
	sent := frame(0x01, "a "+value[:9]) + frame(0x89, "ping") + frame(0x80, value[9:]) + frame(0x81, "t")
	got, _ := io.ReadAll(scrubSocket(needlesFor(value, placeholder), struct {
		io.Reader
		io.WriteCloser
	}{Reader: strings.NewReader(sent)}))
	if want := frame(0x01, "a ") + frame(0x89, "ping") + frame(0, placeholder) + frame(0x80, "") + frame(0x81, "t"); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// FuzzPush checks that each packet which a server would take for a command is one that was judged.
func FuzzPush(f *testing.F) {
	packet := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	id := strings.Repeat("a", 40)
	f.Add(packet("shallow "+id) + packet(id+" "+id+" refs/heads/a\x00 report-status") + packet(id+" "+id+" refs/heads/b\n") + "0000PACK")
	f.Add(packet("push-cert\x00 report-status") + "0000")
	f.Add("0001")
	f.Fuzz(func(t *testing.T, body string) {
		in := strings.NewReader(body)
		var p push
		if p.read(in) != nil {
			return
		}
		var refs []string
		rest := body
		for !strings.HasPrefix(rest, "0000") {
			var size int
			fmt.Sscanf(rest[:4], "%x", &size)
			line, _, _ := strings.Cut(strings.TrimSuffix(rest[4:size], "\n"), "\x00")
			if rest = rest[size:]; !strings.HasPrefix(line, "shallow ") {
				refs = append(refs, strings.SplitN(line, " ", 3)[2])
			}
		}
		if fmt.Sprintf("%q", refs) != fmt.Sprintf("%q", p.refs) || in.Len() != len(rest)-4 {
			t.Fatalf("judged %q of %q, and left %d bytes", p.refs, refs, in.Len())
		}
	})
}
