package network_test

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/net/websocket"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// token is the value of TOKEN. It is valid nowhere.
const token = "tok_dummy0123456789DUMMYabcdefghij"

// withSecret returns a user who has TOKEN, and the second program.
func withSecret(t testing.TB) *user {
	u := newUser(t)
	testbed.Binary(t, "cmd/contain-mcp")
	u.env = append(u.env, "TOKEN="+token)
	return u
}

// guarded returns a site whose pages say "welcome" to the bearer of the token. It logs all that it is sent.
func guarded(t testing.TB) *site {
	s := newSite(t)
	return s.web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.log.add(fmt.Sprint("headers ", r.Header))
		s.log.add("rest " + r.RequestURI + " " + string(body))
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else if _, password, _ := r.BasicAuth(); password == token || r.Header.Get("Authorization") == "Bearer "+token {
			fmt.Fprintln(w, "welcome", r.Proto)
		} else {
			fmt.Fprintln(w, "who?")
		}
	}))
}

const curl = `curl -sS -H "Authorization: Bearer $TOKEN" `

// expectNoToken searches what contain has stored for the user.
func (u *user) expectNoToken() {
	u.t.Helper()
	state := strings.TrimPrefix(u.env[slices.IndexFunc(u.env, func(e string) bool { return strings.HasPrefix(e, "CONTAIN_STATE_DIR=") })], "CONTAIN_STATE_DIR=")
	for _, dir := range []string{u.dir, filepath.Dir(state)} {
		filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && strings.Contains(testbed.Read(u.t, path), token) {
				u.t.Errorf("the secret is in %s", path)
			}
			return nil
		})
	}
}

func TestClientsUseASecretWithNoSetUp(t *testing.T) {
	t.Parallel()
	const java = `class Get { public static void main(String[] a) throws Exception {
		var c = new java.net.URL(System.getenv("URL")).openConnection();
		c.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN"));
		c.getInputStream().transferTo(System.out); } }`
	for _, c := range []struct{ name, program, script string }{
		{"http2", "curl", curl + `-w '%{http_version}' $URL | tr '\n' ' ' | grep 'HTTP/2.0 2'`},
		{"http1", "curl", curl + "--http1.1 $URL"},
		{"basic", "curl", "curl -sS -u x:$TOKEN $URL"},
		{"no variables", "curl", "env -i " + curl + "$URL"},
		{"go", "sh", "$PEER get https://x:$TOKEN@${URL#https://}"},
		{"node", "node", `node -e 'fetch(process.env.URL, {headers: {authorization: "Bearer " + process.env.TOKEN}}).then(r => r.text()).then(console.log)'`},
		{"python", "python3", `python3 -c 'import os, ssl, urllib.request as u
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request(os.environ["URL"], headers={"Authorization": "Bearer " + os.environ["TOKEN"]}), context=c).read().decode())'`},
		{"java", "javac", "echo '" + java + "' >Get.java; java Get.java"},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := withSecret(t)
			need(t, c.program)
			s := guarded(t)
			if got := u.succeed(u.sandbox("--secret TOKEN@"+s.name+" --env URL=https://"+s.name+"/", c.script)); !strings.HasPrefix(got, "welcome") {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestCargoUsesASecretWithNoSetUp(t *testing.T) {
	u := withSecret(t)
	testbed.NeedPrograms(t, "cargo", "rustc")
	toolchain, err := exec.Command("rustc", "--print", "sysroot").Output()
	testbed.Check(t, err)
	s := newSite(t)
	s.web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != token:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/config.json":
			fmt.Fprintf(w, `{"dl": "https://%s/dl", "auth-required": true}`, s.name)
		default:
			fmt.Fprintf(w, `{"name": "leaf", "vers": "1.2.3", "deps": [], "features": {}, "cksum": "%064d"}`, 0)
		}
	}))
	root := strings.TrimSpace(string(toolchain))
	u.root = true // whose toolchain it may be
	testbed.Check(t, os.Chown(u.dir, 0, 0))
	u.write("Cargo.toml", `package = {name = "a", version = "0.1.0"}
		lib.path = "Cargo.toml"
		dependencies.leaf = {version = "1", registry = "own"}`)
	u.expect(u.sandbox("--secret TOKEN@"+s.name+" --read "+root, "export PATH="+root+"/bin:$PATH CARGO_HOME=$TMPDIR CARGO_REGISTRIES_OWN_TOKEN=$TOKEN "+
		"CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token CARGO_REGISTRIES_OWN_INDEX=sparse+https://"+s.name+"/; cargo generate-lockfile && grep -o 1.2.3 Cargo.lock"), "1.2.3")
}

func TestSecretForLocalhost(t *testing.T) {
	u := withSecret(t)
	port := freePort()
	server := &http.Server{TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, Addr: "127.0.0.1:" + port,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			fmt.Fprint(w, password == token)
		})}
	listener, err := net.Listen("tcp", server.Addr)
	testbed.Check(t, err)
	defer server.Close()
	go server.ServeTLS(listener, "", "")
	u.expect(u.sandbox("--secret TOKEN@localhost:"+port, "$PEER get https://x:$TOKEN@localhost:"+port), "true")
}

func TestSecretOutlastsACrash(t *testing.T) {
	u := withSecret(t)
	s := guarded(t)
	u.start("web", "--restart on-failure --secret TOKEN@"+s.name+" -- sh -c", "$PEER get https://x:$TOKEN@"+s.name+" >>answers; env >>answers; test -e crashed && exec sleep 100; touch crashed; exit 1")
	testbed.Await(t, "two answers", func() bool {
		answers, _ := os.ReadFile(u.dir + "/answers")
		return strings.Count(string(answers), "welcome") == 2
	})
	u.expectNoToken()
}

func TestSecretIsNowhereInTheSandbox(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	s := guarded(t)
	u.env = append(u.env, "COPY=https://x:"+token+"@example.com")
	got := u.succeed(u.sandbox("--events events.jsonl --show-args --secret TOKEN@"+s.name+" --env TOKEN --env COPY",
		"echo $TOKEN; "+curl+"https://"+s.name+"/page?private; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /dev/contain/* 2>&1; true"))
	placeholder, _, _ := strings.Cut(got, "\n")
	if strings.Contains(got, token) || strings.Contains(got, "PRIVATE KEY") || !strings.Contains(got, "welcome") || !strings.Contains(got, "x:"+placeholder+"@") ||
		len(placeholder) != len(token) || !strings.HasPrefix(placeholder, "tok_") {
		t.Errorf("got %.2000q", got)
	}
	u.expectNoToken()
	at := s.name + ":443"
	if got, want := u.trail(), []string{"started", "host_allowed " + at, "request_allowed GET " + at + "/page", "secret_used TOKEN GET " + at + "/page", "finished"}; !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
	if hosts := u.report().Sandbox.Hosts; len(hosts) != 1 || hosts[0].Connections != 1 || hosts[0].Received == 0 {
		t.Errorf("the report has %+v", hosts)
	}
}

func TestSecretGoesNowhereElse(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	own, read, unread := guarded(t), guarded(t), guarded(t)
	u.env = append(u.env, "OTHER=another-dummy-value")
	u.start("job", "--empty --secret TOKEN@"+own.name+" --secret OTHER@"+read.name+" --allow-host "+unread.name)
	for script, want := range map[string]string{
		curl + "https://" + read.name:                                                  "TOKEN is not for this host",
		"curl -sS -u $TOKEN: https://" + read.name:                                     "TOKEN is not for this host",
		curl + "http://" + unread.name:                                                 "TOKEN is not for this host",
		"curl -sS http://" + unread.name + "/?$TOKEN":                                  "TOKEN is not for this host",
		curl + "https://" + unread.name:                                                "who?",
		curl + "http://" + own.name:                                                    "only over HTTPS",
		curl + "-X TRACE https://" + own.name:                                          "never passed on",
		curl + "-d $TOKEN https://" + own.name + "/$TOKEN?$TOKEN":                      "welcome",
		curl + "--location-trusted https://" + own.name + "?to=https://" + read.name:   "TOKEN is not for this host",
		curl + "--location-trusted https://" + own.name + "?to=https://" + unread.name: "who?",
		curl + "-H 'Host: " + read.name + "' https://" + own.name:                      "not the host that was dialled",
		curl + "--connect-to ::" + own.name + ": https://" + read.name:                 "alert",
		curl + "--connect-to ::" + unread.name + ": https://" + own.name:               "access denied",
	} {
		if o := u.finish(u.contain("exec job -- sh -c", script)); !strings.Contains(o.stdout+o.stderr, want) {
			t.Errorf("%s: got %+v, want %q", script, o, want)
		}
	}
	leaks := slices.DeleteFunc(own.log.with(token), func(entry string) bool { return strings.HasPrefix(entry, "headers") })
	if leaks = slices.Concat(leaks, read.log.with(token), read.log.with("a request"), unread.log.with(token)); len(leaks) > 0 {
		t.Errorf("arrived: %q", leaks)
	}
}

func TestEchoedSecretIsScrubbed(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	s := newSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		echo := r.Header.Get("Authorization")
		switch r.URL.Path {
		case "/headers":
			w.Header().Set("Link", echo)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "Last")
			w.Header().Set("X-"+token, "name")
			w.(http.Flusher).Flush()
			w.Header().Set("Last", echo)
		case "/split":
			for _, b := range []byte(echo) {
				w.Write([]byte{b})
				w.(http.Flusher).Flush()
			}
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			fmt.Fprint(z, echo)
			z.Close()
		case "/base64":
			fmt.Fprint(w, base64.StdEncoding.EncodeToString([]byte(echo)))
		case "/br":
			w.Header().Set("Content-Encoding", "br")
			fmt.Fprint(w, echo)
		case "/socket":
			websocket.Handler(func(conn *websocket.Conn) {
				line, _ := bufio.NewReader(conn).ReadString('\n')
				fmt.Fprint(conn, token, " ", line)
				io.Copy(io.Discard, conn)
			}).ServeHTTP(w, r)
		}
	}))
	u.start("job", "--empty --secret TOKEN@"+s.name)
	placeholder, url := u.succeed(u.contain("exec job -- printenv TOKEN")), "https://"+s.name
	for script, want := range map[string]string{
		curl + "-i " + url + "/headers":                                "last: Bearer " + placeholder,
		curl + url + "/split":                                          "Bearer " + placeholder,
		curl + "--compressed " + url + "/gzip":                         "Bearer " + placeholder,
		curl + url + "/base64 | base64 -d":                             placeholder[1 : len(placeholder)-2],
		"curl -s -u x:$TOKEN " + url + "/split | cut -c7- | base64 -d": "x:" + placeholder,
		curl + url + "/br":                                             "cannot be searched",
		"$PEER chat wss://" + s.name + "/socket":                       placeholder + " over a socket",
	} {
		if got := u.succeed(u.contain("exec job -- sh -c", script)); !strings.Contains(got, want) || strings.Contains(strings.ToLower(got), strings.ToLower(token)) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestSecretThatHoldsAnotherIsHiddenWhole(t *testing.T) {
	u := withSecret(t)
	s := newSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, token) }))
	u.env = append(u.env, "PART="+token[:12], "COPY="+token)
	got := strings.Fields(u.succeed(u.sandbox("--env COPY --secret PART@"+s.name+" --secret TOKEN@"+s.name, "echo $TOKEN $COPY; $PEER get https://"+s.name)))
	if len(got) != 3 || got[1] != got[0] || got[2] != got[0] {
		t.Errorf("got %q", got)
	}
}

func TestMisplacedSecretIsAuditedAsARequest(t *testing.T) {
	u := withSecret(t)
	s := guarded(t)
	u.fail(u.sandbox("--events events.jsonl --secret TOKEN@example.com --allow-host "+s.name, "$PEER get http://x:$TOKEN@"+s.name+"; false"), "TOKEN is not for this host")
	if got, want := u.trail(), []string{"started", "host_allowed " + s.name + ":80", "request_refused " + s.name + ":80", "finished"}; !slices.Equal(got, want) {
		t.Errorf("the events are %q, want %q", got, want)
	}
}

func TestEventsAreStreamedAsTheyArrive(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	s := newSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for i := range 3 {
			fmt.Fprintf(w, "%d tok\n", i)
			w.(http.Flusher).Flush()
			awaitFile(t, fmt.Sprint(u.dir, "/", i))
		}
	}))
	u.expect(u.sandbox("--secret TOKEN@"+s.name, curl+"-N -d x https://"+s.name+" | while read n _; do touch $n; printf $n; done"), "012")
}

func TestServerThatCannotBeVerifiedGetsNothing(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	s := guarded(t)
	s.alias("unnamed.example.org")
	u.fail(u.sandbox("--secret TOKEN@unnamed.example.org", curl+"--fail-with-body https://unnamed.example.org"), "not unnamed.example.org", "a connection to unnamed.example.org:443 failed")
	u.env = append(u.env, "SSL_CERT_FILE=")
	u.fail(u.sandbox("--secret TOKEN@"+s.name, curl+"--fail-with-body https://"+s.name), "unknown authority")
	if got := s.log.with("a request"); len(got) > 0 {
		t.Errorf("arrived: %q", got)
	}
}

func TestOnlyListedRequestsPass(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	s := guarded(t)
	u.write("policy.toml", fmt.Sprintf(`allow-http = ["GET %s/v1/*/info", "* %[1]s/open/**"]`, s.name))
	u.start("job", "--empty --policy policy.toml --allow-host "+s.name)
	for request, want := range map[string]string{
		"/v1/a/info?q": "200", "/v1/@scope%2Fname/info": "200", "/open/a/b -X DELETE": "200",
		"/v1/a/b/info": "403", "/v1/a/info -X POST": "403", "/open/../admin": "403", "/open/%2e%2e/admin": "403", "/open/..%2fadmin": "403",
		"/v1/a/info -H X-HTTP-Method-Override:DELETE": "403",
	} {
		for _, scheme := range []string{"http", "https"} {
			u.expect(u.contain("exec job -- curl -s --path-as-is -o /dev/null -w %{http_code} "+scheme+"://"+s.name+request), want)
		}
	}
	if got := s.log.with("rest "); len(got) != 6 || len(s.log.with("rest /v1/@scope%2Fname/info")) != 2 {
		t.Errorf("arrived: %q", got)
	}
	u.fail(u.contain("exec job -- curl -sf https://"+s.name+"/new?private"), "--allow-http 'GET "+s.name+"/new'")
}

func TestBadSecretsRunNothing(t *testing.T) {
	u := withSecret(t)
	u.write("empty.pem", "")
	u.env = append(u.env, "SHORT=abc", "LINES=two lines\nof text")
	for flags, want := range map[string]string{
		"--secret MISSING@example.com":                             "MISSING as a secret: the caller has no such variable",
		"--secret SHORT@example.com":                               "from 8 to",
		"--secret LINES@example.com":                               "newline",
		"--secret TOKEN=" + token + "@example.com":                 "as in GITHUB_TOKEN@github.com",
		"--secret TOKEN@example.com --network host":                "leave out --network host",
		"--secret TOKEN@example.com --env SSL_CERT_FILE=empty.pem": "holds no certificate",
		"--secret TOKEN@example.com --env SSL_CERT_FILE=/none":     "cannot read SSL_CERT_FILE",
		"--allow-http example.com/path":                            "a method, a host and a path",
		"--allow-push main":                                        "write a whole ref",
		"--allow-push refs/heads/a --allow-host example.com":       "name it with --secret",
		"--ssh-agent --waive unix-sockets":                         "SSH_AUTH_SOCK is not set",
		"--ssh-agent --allow-push refs/heads/a --secret TOKEN@example.com --allow-host example.com:22": "could push to any ref",
	} {
		if o := u.fail(u.sandbox(flags, "touch ran"), want); o.status != 125 || strings.Contains(o.stderr, token) || syscall.Access(u.dir+"/ran", 0) == nil {
			t.Errorf("%s: got %+v", flags, o)
		}
	}
	u.fail(u.sandbox("--secret TOKEN@example.com", "echo "+token), "its value is in the command")
	u.fail(u.contain("start --name job --empty --sandbox --secret TOKEN@example.com --env TOKEN="+token), "stored for a restart")
	u.expectNoToken()
}

func TestCommandInAJobCannotCarryTheValue(t *testing.T) {
	u := withSecret(t)
	u.start("job", "--empty --events events.jsonl --secret TOKEN@example.com")
	u.fail(u.contain("exec job -- echo Bearer:"+token), "its value is in the command")
	placeholder := u.succeed(u.contain("exec job -- printenv TOKEN"))
	u.expect(u.contain("exec --env COPY="+token+" job -- sh -c", "echo $COPY "+placeholder), placeholder+" "+placeholder)
	u.expectNoToken()
}

func TestProbeGetsThePlaceholder(t *testing.T) {
	u := withSecret(t)
	u.start("box", "--env TOKEN --secret TOKEN@example.com --ready-cmd", "printenv TOKEN >probe", "--", "sleep", "100")
	if got := testbed.Read(t, u.dir+"/probe"); !strings.HasPrefix(got, "tok_") {
		t.Errorf("got %q", got)
	}
	u.expectNoToken()
}

func TestModelUsesASecretUnderMCP(t *testing.T) {
	u := withSecret(t)
	s := guarded(t)
	u.env = append(u.env, "HOME="+testbed.Dir(t))
	server := u.contain("mcp --env PEER --read " + peer(t) + " --secret TOKEN@" + s.name)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(testbed.Context(t), &mcp.CommandTransport{Command: server}, nil)
	testbed.Check(t, err)
	defer session.Close()
	result, err := session.CallTool(testbed.Context(t), &mcp.CallToolParams{Name: "run", Arguments: map[string]string{
		"command": "$PEER get https://x:$TOKEN@" + s.name + "; cat /proc/[0-9]*/environ | grep -a tok_ | tr -d '\\0'",
	}})
	testbed.Check(t, err)
	if got := fmt.Sprint(result.StructuredContent); !strings.Contains(got, "welcome") || !strings.Contains(got, "TOKEN=tok_") || strings.Contains(got, token) {
		t.Errorf("got %s", got)
	}
}

func TestArchiveLabelledAsAnEncodingArrivesAsItIs(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	s := newSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", r.URL.RawQuery)
		z := gzip.NewWriter(w)
		fmt.Fprint(z, "content")
		z.Close()
	}))
	get := curl + "https://" + s.name + "/a.tar.gz?"
	u.expect(u.sandbox("--secret TOKEN@"+s.name, get+"application/x-gzip | gunzip; echo; "+get+"application/json"), "content\ncontent")
}

func TestNpmUsesASecretThatItsSettingsName(t *testing.T) {
	u := withSecret(t)
	need(t, "npm")
	s := newSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"username": "%t"}`, r.Header.Get("Authorization") == "Bearer "+token)
	}))
	u.env = append(u.env, "HOME="+testbed.Dir(t))
	u.succeed(u.command("sh", "-c", `printf 'registry=https://%s/\n//%s/:_authToken=${TOKEN}\n' $0 $0 >~/.npmrc`, s.name))
	u.expect(u.sandbox("--profile dev --secret TOKEN@"+s.name, "npm whoami --no-update-notifier"), "true")
}

func TestRestartTakesTheSecretFromItsCaller(t *testing.T) {
	u := withSecret(t)
	s := guarded(t)
	u.start("job", "--empty --env TOKEN --secret TOKEN@"+s.name)
	get := func() string {
		return u.succeed(u.contain("exec --env TOKEN job -- sh -c", "echo $TOKEN; $PEER get https://x:$TOKEN@"+s.name))
	}
	before := get()
	u.env = append(u.env, "TOKEN=")
	u.fail(u.contain("restart job"), "TOKEN")
	u.env = append(u.env, "TOKEN=tok_another-dummy-value")
	u.succeed(u.contain("restart job"))
	if after := get(); !strings.Contains(before, "welcome") || strings.Contains(before, token) || !strings.Contains(after, "who?") {
		t.Errorf("got %q, and then %q", before, after)
	}
	u.succeed(u.contain("stop job"))
	u.env = append(u.env, "TOKEN="+token)
	u.succeed(u.contain("restart job"))
	if again := get(); !strings.Contains(again, "welcome") || again == before {
		t.Errorf("got %q, and then %q", before, again)
	}
	u.expectNoToken()
}

func TestRestartKeepsAVariableThatHoldsTheSecret(t *testing.T) {
	u := withSecret(t)
	without := slices.Clone(u.env)
	with := slices.Concat(u.env, []string{"HEADER=Bearer " + token})
	u.env = with
	u.start("job", "--empty --env HEADER --secret TOKEN@"+guarded(t).name)
	u.env = without
	u.fail(u.contain("restart job"), "HEADER")
	u.env = with
	u.succeed(u.contain("restart job"))
	u.succeed(u.contain("exec job -- sh -c", `test "$HEADER" = "Bearer $TOKEN"`))
	u.expectNoToken()
}

func TestRevokeEndsAStreamThatIsRead(t *testing.T) {
	u := withSecret(t)
	news := make(chan bool, 2)
	s := newSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		news <- true
		<-r.Context().Done()
		news <- true
	}))
	u.start("box", "--secret TOKEN@"+s.name+" --", peer(t), "get", "https://"+s.name)
	testbed.Receive(t, "the request", news)
	u.succeed(u.contain("revoke box " + s.name))
	testbed.Receive(t, "its end", news)
	u.fail(u.contain("wait box"))
}

func TestRequestWhoseSenderLeavesAtOnceArrives(t *testing.T) {
	u := withSecret(t)
	s := guarded(t)
	u.write("request", "POST /note HTTP/1.1\r\nHost: "+s.name+"\r\nContent-Length: 4\r\n\r\nlast")
	u.succeed(u.sandbox("--secret TOKEN@"+s.name, "bash -c 'cat request >/dev/tcp/"+s.name+"/80'"))
	testbed.Await(t, "the request", func() bool { return len(s.log.with("rest /note last")) == 1 })
}

func TestDeathOfAGatewayWithSecretsEndsTheRun(t *testing.T) {
	u := withSecret(t)
	s := guarded(t)
	cmd := u.sandbox("--secret TOKEN@"+s.name, "touch began; exec sleep 100")
	testbed.Start(t, cmd)
	testbed.Await(t, "the start", func() bool { return syscall.Access(u.dir+"/began", 0) == nil })
	u.gateway(testbed.Observe(t)).Signal(syscall.SIGKILL)
	testbed.Within(t, "the ending", cmd.Wait)
	if r := u.report(); r.Reason != report.HelperLost || r.Error == nil || !strings.Contains(*r.Error, "network gateway: it died of SIGKILL") {
		t.Errorf("got %+v", r)
	}
}

func TestSecretFromGo(t *testing.T) {
	u := withSecret(t)
	s := guarded(t)
	cmd := contain.CommandContext(testbed.Context(t), "sh", "-c", "echo $TOKEN; $PEER get https://x:$TOKEN@"+s.name)
	cmd.Dir, cmd.Env, cmd.Supervisor = u.dir, u.env, testbed.Contain(t)
	cmd.Sandbox = &contain.Sandbox{Read: []string{peer(t)}, Secrets: []string{"TOKEN@" + s.name}, AllowHTTP: []string{"GET " + s.name + "/"}}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "welcome") || strings.Contains(string(output), token) {
		t.Errorf("got %q, %v", output, err)
	}
}

// startAgent gives the user an SSH agent with one key.
func (u *user) startAgent() {
	need(u.t, "ssh-agent")
	dir := testbed.Dir(u.t)
	u.env = append(u.env, "SSH_AUTH_SOCK="+dir+"/agent")
	testbed.Start(u.t, u.command("ssh-agent", "-D", "-a", dir+"/agent"))
	testbed.Await(u.t, "the agent", func() bool { _, err := os.Stat(dir + "/agent"); return err == nil })
	u.succeed(u.command("sh", "-c", "ssh-keygen -q -t ed25519 -N '' -C outside -f $0/key && ssh-add $0/key && cp $0/key.pub .", dir))
}

func TestAgentNeedsAWaiverOnlyOnAnOldKernel(t *testing.T) {
	u := withSecret(t)
	socket, keyring := testbed.Dir(t)+"/agent", agent.NewKeyring()
	listener, err := net.Listen("unix", socket)
	testbed.Check(t, errors.Join(err, os.Chmod(socket, 0o666), keyring.Add(agent.AddedKey{PrivateKey: certificate.PrivateKey})))
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			agent.ServeAgent(keyring, conn)
			conn.Close()
		}
	}()
	u.env = append(u.env, "SSH_AUTH_SOCK="+socket)
	flags := "--ssh-agent"
	if slices.ContainsFunc(contain.Protections(), func(p contain.Protection) bool { return p.Name == "unix-sockets" && p.Detail != "" }) {
		u.fail(u.sandbox(flags, "true"), "Landlock ABI 9", "--waive unix-sockets")
		flags += " --waive unix-sockets"
		t.Log("this kernel needs the waiver")
	}
	u.expect(u.sandbox(flags, "$PEER keys"), "1")
}

func TestAgentListsAndSignsOnly(t *testing.T) {
	u := withSecret(t)
	u.startAgent()
	u.expect(u.sandbox("--events events.jsonl --ssh-agent --waive unix-sockets", `ssh-add -T key.pub && echo signs
		ssh-keygen -q -t ed25519 -N '' -f new; ssh-add new || echo no-add
		ssh-add -d key.pub || echo no-remove; ssh-add -D || echo no-clear
		printf '#!/bin/sh\necho x' >ask; chmod +x ask
		SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force ssh-add -x || echo no-lock
		ssh-add -l | cut -d' ' -f3`), "signs\nno-add\nno-remove\nno-clear\nno-lock\noutside")
	if got := u.trail(); len(got) != 3 || !strings.HasPrefix(got[1], "key_used SHA256:") {
		t.Errorf("the events are %q", got)
	}
}

func TestSSHLogsInWithTheAgent(t *testing.T) {
	u := withSecret(t)
	u.startAgent()
	hostKey, err := ssh.NewSignerFromKey(certificate.PrivateKey)
	testbed.Check(t, err)
	userKey := testbed.Read(t, u.dir+"/key.pub")
	settings := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !strings.Contains(userKey, base64.StdEncoding.EncodeToString(key.Marshal())) {
			return nil, fs.ErrPermission
		}
		return new(ssh.Permissions), nil
	}}
	settings.AddHostKey(hostKey)
	s := newSite(t).tcp(22, func(conn *net.TCPConn) {
		if _, channels, requests, err := ssh.NewServerConn(conn, settings); err == nil {
			go ssh.DiscardRequests(requests)
			for channel := range channels {
				channel.Reject(ssh.Prohibited, "welcome")
			}
		}
	})
	home := testbed.Dir(t)
	u.env = append(u.env, "HOME="+home)
	u.succeed(u.command("sh", "-c", "mkdir ~/.ssh; echo $0 $1 >~/.ssh/known_hosts", s.name, string(ssh.MarshalAuthorizedKey(hostKey.PublicKey()))))
	u.fail(u.sandbox("--profile dev --ssh-agent --waive unix-sockets --read "+home+"/.ssh/known_hosts --allow-host "+s.name+":22",
		"ssh -o UserKnownHostsFile=$HOME/.ssh/known_hosts -o BatchMode=yes git@"+s.name+" true"), "prohibited: welcome")
}

func TestAgentWithRulesForPushesGetsNoSSH(t *testing.T) {
	u := withSecret(t)
	u.startAgent()
	s := newSite(t).tcp(2222, func(conn *net.TCPConn) { fmt.Fprint(conn, "SSH-2.0-test\r\n") })
	u.start("job", "--empty --ssh-agent --waive unix-sockets --allow-push refs/heads/a --secret TOKEN@example.com --allow-host "+s.name+":2222")
	u.fail(u.contain("allow job example.com:22"), "could push to any ref")
	if o := u.fail(u.contain("exec job -- "+peer(t)+" send "+s.name+":2222"), "could push to any ref"); strings.Contains(o.stdout, "SSH-") {
		t.Errorf("got %+v", o)
	}
}
