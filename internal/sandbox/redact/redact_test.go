package redact

import (
	"strings"
	"testing"
)

func TestSettings(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{".npmrc", "@auth:registry=https://a:HIDE@r.test/\n//r.test/:_authToken=HIDE\n_auth = HIDE\n; HIDE\nignore-scripts=true # HIDE\n", "@auth:registry=https://r.test/\nignore-scripts=true\n"},
		{".npmrc", "//a.test/:_authToken=${GIVEN}\n//b.test/:_authToken=${OTHER}\nkey=\"HIDE\"\n", "//a.test/:_authToken=${GIVEN}\n"},
		{".yarnrc", "registry \"https://r.test\"\n\"//r.test/:_authToken\" \"HIDE\"\n", "registry \"https://r.test\"\n"},
		{".yarnrc.yml", "npmRegistries:\n  //r.test:\n    npmAuthToken: >\n      HIDE\n    a: b\nnpmScopes: {a: {npmAuthToken: HIDE}}\n", "npmRegistries:\n  //r.test:\n    a: b\n"},
		{"pip.conf", "[global]\nextra-index-url =\n  https://HIDE@a.test/s\n  https://u:HI/DE@b.test/s?token=HIDE&v=1\n", "[global]\nextra-index-url =\n  https://a.test/s\n  https://b.test/s?v=1\n"},
		{"pip.conf", "index-url =\n  https://__token__:HIDE==@a.test/s\n  https://b.test/tokenizers\n", "index-url =\n  https://a.test/s\n  https://b.test/tokenizers\n"},
		{".condarc", "channels:\n- https://a.test/t/ab-HIDE5678-1234-1234-1234-123456789012/team\n", "channels:\n- https://a.test/team\n"},
		{"env", "GOPROXY=https://u:HIDE@a.test,https://u:HIDE@b.test/@v|direct\n", "GOPROXY=https://a.test,https://b.test/@v|direct\n"},
		{"gradle.properties", "repoPassword=HI\\\nDE\na=ssh://git@h.test/r\n", "a=ssh://git@h.test/r\n"},
		{"settings.xml", "<s><!-- HIDE --><servers><server>HIDE</server></servers><p><password>HIDE</password><url>http://u:HIDE@r.test</url></p><e/></s>", "<s><p><url>http://r.test</url></p><e/></s>"},
	} {
		if got := Settings(c.name, c.content, []string{"GIVEN=1"}); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestOptionsAndKeys(t *testing.T) {
	if got := Options(`-Xmx1g -Dhttp.proxyPassword="HI -DE" -Da=b --token HIDE`); got != "-Xmx1g -Da=b" {
		t.Errorf("got %q", got)
	}
	if got := Keys("a\n-----BEGIN EC PRIVATE KEY-----\nHIDE\n-----END EC PRIVATE KEY-----\nb\n"); got != "a\nb\n" {
		t.Errorf("got %q", got)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("a=://:@://?\n<a <!-- /><token>\n- b: {\\")
	f.Fuzz(func(t *testing.T, before string) {
		Settings("a.xml", before, nil)
		if got := Settings(".npmrc", before+"\n_authToken=HIDE\n", nil); strings.Count(got, "_authToken=HIDE") > strings.Count(before, "_authToken=HIDE") {
			t.Errorf("the token is in %q", got)
		}
	})
}
