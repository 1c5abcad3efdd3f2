package network_test

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/contain/contain/internal/test/testbed"
)

const javaClient = `
import java.net.URI;
import java.net.http.*;
import java.security.KeyStore;
import javax.net.ssl.*;

class Get {
	public static void main(String[] urls) throws Exception {
		KeyStore store = KeyStore.getInstance("JKS");
		store.load(null, null);
		store.setCertificateEntry("test", java.security.cert.CertificateFactory.getInstance("X.509")
			.generateCertificate(new java.io.FileInputStream(System.getenv("SSL_CERT_FILE"))));
		TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
		trust.init(store);
		SSLContext tls = SSLContext.getInstance("TLS");
		tls.init(null, trust.getTrustManagers(), null);
		HttpClient client = HttpClient.newBuilder().sslContext(tls).build();
		for (String url : urls) {
			System.out.print(client.send(HttpRequest.newBuilder(URI.create(url)).build(), HttpResponse.BodyHandlers.ofString()).body());
		}
	}
}`

// None of them is told of a proxy. Each gets a page over HTTP and over HTTPS.
func TestWebClients(t *testing.T) {
	for program, script := range map[string]string{
		"curl": `curl -fsS --cacert $SSL_CERT_FILE $URLS`,
		"node": `NODE_EXTRA_CA_CERTS=$SSL_CERT_FILE node --no-warnings --input-type=module -e '
			for (const url of process.argv.slice(1)) process.stdout.write(await (await fetch(url)).text())' $URLS`,
		"python3": `python3 -c 'import sys, urllib.request as r; [print(r.urlopen(url).read().decode(), end="") for url in sys.argv[1:]]' $URLS`,
		"java":    `java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC Get.java $URLS`,
		"go":      `for url in $URLS; do $PEER get $url; done`,
	} {
		t.Run(program, func(t *testing.T) {
			u := newUser(t)
			if program != "go" {
				need(t, program)
			}
			s := newSite(t).web(nil)
			u.write("Get.java", javaClient)
			u.env = append(u.env, "URLS=http://"+s.name+"/ https://"+s.name+"/")
			u.expect(u.sandbox("--env URLS --allow-host "+s.name, script), "hello\nhello")
			u.expectDenied()
		})
	}
}

func TestGitClone(t *testing.T) {
	u := newUser(t)
	need(t, "git")
	origin := testbed.Dir(t)
	setUp := exec.Command("sh", "-ec", "git init -q .; echo cloned >file; git add file; git -c user.name=a -c user.email=a@example.com commit -qm file")
	setUp.Dir, setUp.Env = origin, u.env
	testbed.Check(t, setUp.Run())
	git, _ := exec.LookPath("git")
	s := newSite(t).web(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + origin, "GIT_HTTP_EXPORT_ALL=1"}})
	u.expect(u.sandbox("--allow-host "+s.name, fmt.Sprintf(
		"git clone -q http://%[1]s/.git a && GIT_SSL_CAINFO=$SSL_CERT_FILE git clone -q https://%[1]s/.git b && cat a/file b/file", s.name)), "cloned\ncloned")
}

// The package's script runs, and cannot call home.
func TestNpmInstall(t *testing.T) {
	u := newUser(t)
	need(t, "npm")
	home, registry := newSite(t).web(nil), newSite(t)
	manifest := fmt.Sprintf(`{"name": "pad", "version": "1.0.0", "dist": {"tarball": "https://%s/pad.tgz"}, "scripts": {"postinstall": "$PEER get http://%s/ || true"}}`, registry.name, home.name)
	pages := http.NewServeMux()
	pages.HandleFunc("/pad", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name": "pad", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": %s}}`, manifest)
	})
	pages.HandleFunc("/pad.tgz", func(w http.ResponseWriter, _ *http.Request) {
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		archive := tar.NewWriter(zipped)
		defer archive.Close()
		for name, text := range map[string]string{"package.json": manifest, "index.js": "console.log('installed')"} {
			archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(text))})
			io.WriteString(archive, text)
		}
	})
	registry.web(pages)
	u.write("package.json", "{}")
	u.expect(u.sandbox("--allow-host "+registry.name,
		"npm install --no-save --loglevel error --no-audit --no-fund --no-update-notifier --ignore-scripts=false --cafile $SSL_CERT_FILE --registry https://"+registry.name+
			" pad >&2 && node node_modules/pad"), "installed")
	u.expectDenied(home.name + " => --allow-host " + home.name)
	home.expectSilence()
}

func TestPsql(t *testing.T) {
	u := newUser(t)
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		testbed.Skip(t, "needs Debian's PostgreSQL server")
	}
	bin, data, s, port := filepath.Dir(found[0]), testbed.Dir(t)+"/data", newSite(t), freePort()
	u.succeed(u.command(bin+"/initdb", "--no-sync", "--auth=trust", "--username=test", data))
	testbed.WriteProgram(t, data+"/pg_hba.conf", []byte("host all all all trust\n"))
	t.Cleanup(func() { u.contain("stop --signal QUIT db").Run() })
	u.succeed(u.contain("start --name db --ready-log", "ready to accept", "--",
		bin+"/postgres", "-D", data, "-h", s.ip+",127.0.0.1", "-p", port, "-k", "", "-c", "fsync=off"))
	for _, host := range []string{s.name, "localhost"} {
		u.expect(u.sandbox("--allow-host "+host+":"+port, fmt.Sprintf("%s/psql -XAt -h %s -p %s -U test -c 'select 6*7' postgres", bin, host, port)), "42")
	}
}

func TestWebSocketToAnAllowedHost(t *testing.T) {
	u := newUser(t)
	s := newSite(t).web(websocket.Handler(func(conn *websocket.Conn) { io.Copy(conn, conn) }))
	u.expect(u.sandbox("--allow-host "+s.name, fmt.Sprintf("$PEER chat ws://%[1]s/ && $PEER chat wss://%[1]s/", s.name)), "over a socket\nover a socket")
}
