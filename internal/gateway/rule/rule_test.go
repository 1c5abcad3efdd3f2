package rule

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

var parsed = map[string]string{
	"Example.COM.":           "{example.com [80 443]}",
	"*.example.com:22":       "{*.example.com [22]}",
	"Bücher.example":         "{xn--bcher-kva.example [80 443]}",
	"*.bu\u0308cher。example": "{*.xn--bcher-kva.example [80 443]}",
	"my_db:5432":             "{my_db [5432]}",
	"192.0.2.1:8080":         "{192.0.2.1 [8080]}",
	"::ffff:192.0.2.1":       "{192.0.2.1 [80 443]}",
	"[2001:DB8:0::1]:22":     "{2001:db8::1 [22]}",
	"LOCALHOST:3000":         "{localhost [3000]}",

	"https://me:secret@example.com:8443/a": "not a URL: write example.com:8443",
	"*":                                    "every host",
	"*.*:443":                              "every host",
	"*.":                                   "every host",
	"0.0.0.0/0":                            "every host",
	"0.0.0.0:80":                           "write localhost:PORT",
	"192.0.2.0/24":                         "write each address",
	".example.com":                         "'*.example.com'",
	"*example.com":                         "'*.example.com'",
	"a.example,b.example":                  "one host alone",
	"example.com:0":                        "from 1 to 65535",
	"example.com:*":                        "from 1 to 65535",
	"127.1":                                "write a name",
	"a..example":                           "write a name",
	"":                                     "write a name",
	strings.Repeat("a", 64) + ".example":   "write a name",
}

func TestParse(t *testing.T) {
	for text, want := range parsed {
		r, err := Parse(text)
		got := fmt.Sprint(r)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestAllows(t *testing.T) {
	set, _ := ParseAll([]string{"example.com", "*.git.example.com", "localhost:443", "192.0.2.1"})
	for claimed, want := range map[string]bool{
		"example.com": true, "EXAMPLE.com.:443": true, "a.b.git.example.com": true, "[::1]:443": true, "127.0.0.1": true, "[::ffff:192.0.2.1]": true,
		"a.example.com": false, "notexample.com": false, "example.com.example.org": false, "git.example.com": false, "xgit.example.com": false,
		".git.example.com": false, "*.git.example.com": false, "bad\x00.git.example.com": false, "example.com:@bad": false, "127.0.0.2": false,
	} {
		if host, ok := Claimed(claimed); (ok && set.Allows(host, 443)) != want {
			t.Errorf("%q: want %v", claimed, want)
		}
	}
	if set.Allows("example.com", 22) || set.Allows(Localhost, 80) {
		t.Error("another port is allowed")
	}
}

func TestJudge(t *testing.T) {
	set, _ := ParseAll([]string{"example.com", "168.63.129.16", "127.0.0.9", "169.254.7.7", "192.0.2.8", "127.0.0.10:22"})
	own := []netip.Addr{netip.MustParseAddr("::ffff:192.0.2.7"), netip.MustParseAddr("192.0.2.8"), netip.MustParseAddr("2001:db8::7")}
	for want, addrs := range map[Objection]string{
		"":        "198.51.100.1 10.0.0.1 2001:db8::1 64:ff9b::198.51.100.1 127.0.0.9 ::ffff:127.0.0.9 169.254.7.7 192.0.2.8 168.63.129.16 fd00::1",
		Metadata:  "169.254.169.254 100.100.100.200 ::ffff:100.100.100.200 64:ff9b::100.100.100.200 64:ff9b:1::100.100.100.200 192.0.0.192 fd00:ec2::254 fd20:ce::254",
		Loopback:  "127.0.0.1 127.0.0.10 127.255.0.1 ::1 ::ffff:127.0.0.1 64:ff9b::127.0.0.1",
		LinkLocal: "169.254.1.1 ::ffff:169.254.1.1 64:ff9b::169.254.1.1 fe80::1 fe80::1%eth0",
		Own:       "192.0.2.7 ::ffff:192.0.2.7 2001:db8::7",
		NoHost:    "0.0.0.0 0.1.2.3 :: 224.0.0.1 255.255.255.255 ff02::1",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := set.Judge("example.com", netip.MustParseAddr(addr), 443, own); got != want {
				t.Errorf("%s: got %q, want %q", addr, got, want)
			}
		}
	}
}

func TestPatternDoesNotLeadToAPrivateAddress(t *testing.T) {
	set, _ := ParseAll([]string{"*.example.com", "db.example.com", "ssh.example.com:22", "10.0.0.9"})
	for text := range strings.FieldsSeq("10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1") {
		addr := netip.MustParseAddr(text)
		for name, want := range map[string]Objection{"a.example.com": Private, "ssh.example.com": Private, "db.example.com": ""} {
			if got := set.Judge(name, addr, 443, nil); got != want {
				t.Errorf("%s at %s: got %q, want %q", name, addr, got, want)
			}
		}
		if got := Private.Remedy("a.example.com", addr, 443); got != "--allow-host a.example.com" {
			t.Errorf("the remedy is %q", got)
		}
	}
	for text := range strings.FieldsSeq("10.0.0.9 198.51.100.1 198.18.0.2 2001:db8::1") {
		if got := set.Judge("a.example.com", netip.MustParseAddr(text), 443, nil); got != "" {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestHostsFileDoesNotLeadToMetadata(t *testing.T) {
	set, _ := ParseAll([]string{"example.com", "100.100.100.200"})
	for text, want := range map[string]Objection{"169.254.169.254": Metadata, "100.100.100.200": "", "169.254.1.2": "", "10.0.0.1": "", "127.0.0.1": ""} {
		addr := netip.MustParseAddr(text)
		if got := set.JudgeListed(addr, 80); got != want || got.Remedy("example.com", addr, 80) != "" {
			t.Errorf("%s: got %q, want %q and no remedy", text, got, want)
		}
	}
}

// A rule reads back as itself. A host's remedy allows it, and is safe to paste into a shell.
func FuzzRule(f *testing.F) {
	for text := range parsed {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := Parse(text); err == nil {
			if again, err := Parse(Join(r.Host, r.Ports[0])); err != nil || again.Host != r.Host {
				t.Fatalf("%v reads back as %v, %v", r, again, err)
			}
		}
		host, ok := Claimed(text)
		remedy := ""
		if ok {
			remedy = Remedy(host, 22)
		}
		if remedy == "" {
			return
		}
		value := strings.Trim(remedy[len("--allow-host "):], "'")
		set, err := ParseAll([]string{value})
		if err != nil || !set.Allows(host, 22) || strings.Trim(value, "abcdefghijklmnopqrstuvwxyz0123456789.-_:[]") != "" {
			t.Fatalf("%q does not allow %q: %v", remedy, host, err)
		}
	})
}
