package network_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// forge returns a real Git server that wants the token, and a function that lists the refs of its repo.git.
func forge(t *testing.T) (s *site, refs func() string) {
	need(t, "git")
	root := t.TempDir()
	git := func(args ...string) string {
		output, err := exec.Command("git", args...).Output()
		testbed.Check(t, err)
		return strings.Join(strings.Fields(string(output)), " ")
	}
	for _, name := range []string{"/repo.git", "/other.git"} {
		git("init", "--bare", root+name)
		git("-C", root+name, "config", "receive.advertisePushOptions", "true")
		git("-C", root+name, "config", "receive.certNonceSeed", "seed")
	}
	backend := &cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=x"}}
	return newSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if strings.HasPrefix(r.URL.Path, "/api/") {
			fmt.Fprint(w, "api")
		} else {
			body, _ := io.ReadAll(r.Body) // CGI needs a length
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
			backend.ServeHTTP(w, r)
		}
	})), func() string { return git("-C", root+"/repo.git", "for-each-ref", "--format=%(refname)") }
}

func TestGitPushesOnlyToAllowedRefs(t *testing.T) {
	u := withSecret(t)
	need(t, "curl")
	need(t, "ssh-keygen")
	s, refs := forge(t)
	u.start("job", "--empty --events events.jsonl --secret TOKEN@"+s.name+" --allow-push refs/heads/agent/*")
	sh := func(script string) *exec.Cmd { return u.contain("exec job -- sh -ec", script) }
	// The pack is larger than Git's buffer, so it is streamed.
	u.succeed(sh("git clone -q https://x:$TOKEN@" + s.name + `/repo.git work; cd work; head -c 3000000 /dev/urandom >big; git add big
		git -c user.name=a -c user.email=a@example.com commit -qm one`))
	for _, version := range []string{"HTTP/2", "HTTP/1.1"} {
		u.fail(sh("git -C work -c http.version="+version+" push origin HEAD:refs/heads/main"),
			"[remote rejected] HEAD -> main (contain: the sandbox does not allow a push to this ref)", "remote: contain: this sandbox may push to refs/heads/agent/*")
	}
	u.fail(sh("git -C work push origin HEAD:refs/heads/agent/a HEAD:refs/tags/v1"), "another ref in this push", "--allow-push 'refs/tags/v1'")
	u.fail(sh("git -C work push -o merge_request.auto_merge origin HEAD:refs/heads/agent/a"), "HEAD -> agent/a (contain: a push option could change other refs)")
	u.fail(sh(`ssh-keygen -q -t ed25519 -N '' -f key
		git -C work -c user.name=a -c user.email=a@example.com -c gpg.format=ssh -c user.signingKey=$PWD/key push --signed origin HEAD:refs/heads/agent/a`), "contain: a signed push cannot be judged")
	if got := refs(); got != "" {
		t.Fatalf("the server has %q", got)
	}
	u.succeed(sh("git -C work push origin HEAD:refs/heads/agent/a/b; git clone -q -b agent/a/b https://x:$TOKEN@" + s.name + "/repo.git again; cmp work/big again/big"))
	if got := refs(); got != "refs/heads/agent/a/b" {
		t.Errorf("the server has %q", got)
	}
	u.fail(sh("curl -sS --fail-with-body -u x:$TOKEN -X PATCH https://"+s.name+"/api/refs/heads/main"), "no rule allows it")
	u.succeed(u.contain("stop job"))
	push := " POST " + s.name + ":443/repo.git/git-receive-pack refs/heads/"
	if got := u.trail(); !slices.Contains(got, "request_refused"+push+"main") || !slices.Contains(got, "request_allowed"+push+"agent/a/b") {
		t.Errorf("the events are %q", got)
	}
	u.expectNoToken()
}

// The remote's URL has no token, as after any clone outside.
func TestGitLogsInWithNoSetUp(t *testing.T) {
	u := withSecret(t)
	s, refs := forge(t)
	other := newSite(t)
	u.env = append(u.env, "HOME="+testbed.Dir(t))
	u.succeed(u.command("mkdir", "work")) // which Git wants to be the user's own
	u.dir += "/work"
	u.succeed(u.command("sh", "-ec", "git init -q; git -c user.name=a -c user.email=a@example.com commit -qm one --allow-empty; git remote add origin https://$0/repo.git", s.name))
	u.expect(u.sandbox("--profile dev --secret TOKEN@"+s.name+" --allow-push refs/heads/agent/*", fmt.Sprintf(`git -c a.b=c push -qu origin HEAD:refs/heads/agent/a
		for url in me@%s %s; do echo url=https://$url | GIT_TERMINAL_PROMPT=0 git credential fill | grep username= || echo none; done`, s.name, other.name)), "username=me\nnone")
	if got := refs(); got != "refs/heads/agent/a" {
		t.Errorf("the server has %q", got)
	}
	u.expectNoToken()
}

func TestRulesForRequestsGoWithRulesForPushes(t *testing.T) {
	u := withSecret(t)
	s, _ := forge(t)
	script := fmt.Sprintf("u=https://x:$TOKEN@%s; for r in repo other; do git ls-remote $u/$r.git && echo $r; done; $PEER get $u/api/user | head -c 7", s.name)
	for rule, want := range map[string]string{"GET " + s.name + "/api/*": "repo\nother\napi", "* " + s.name + "/repo.git/**": "repo\ncontain"} {
		u.expect(u.contain("run"+u.sandboxFlags()+"--secret TOKEN@"+s.name+" --allow-push refs/heads/a --allow-http", rule, "--", "sh", "-c", script), want)
	}
}
