package tools_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"flag"
	"fmt"
	"io/fs"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

var whole = flag.Bool("whole", false, "compare every tool, and not only the quick ones")

const namespaceVariable = "CONTAIN_TEST_OWN_NETWORK"

// noNetwork is why the tests have no network of their own, if they have none.
var noNetwork error

func TestMain(m *testing.M) {
	if os.Getenv(namespaceVariable) == "" {
		noNetwork = runInNamespace()
	} else {
		noNetwork = exec.Command("ip", "link", "set", "lo", "up").Run()
	}
	testbed.Main(m)
}

// runInNamespace runs the tests again and exits, unless it cannot.
func runInNamespace() error {
	if os.Getenv("CONTAIN_TEST_BIN") == "" { // fetch the modules that contain needs, while that is possible
		_ = exec.Command("go", "list", "-deps", "../../cmd/contain").Run()
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), namespaceVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	err := cmd.Run()
	if cmd.ProcessState != nil {
		syscall.Exit(cmd.ProcessState.ExitCode())
	}
	return err
}

// A desk is a made-up user's home directory, with a project in it, and a registry.
type desk struct {
	t               testing.TB
	root, home, dir string
	env             []string
	hosts           []string // the flags that let a sandbox reach the registry
	unprivileged    bool
}

// newDesk serves the directory $REGISTRY at $HTTP, and at $HTTPS under the authority in ~/ca.pem.
func newDesk(t testing.TB, programs ...string) *desk {
	if noNetwork != nil {
		testbed.Skip(t, "needs a network namespace: "+noNetwork.Error())
	}
	testbed.NeedPrograms(t, programs...)
	testbed.NeedSandbox(t)
	root, err := os.MkdirTemp("/var/tmp", "desk") // a sandbox's own /tmp would make a home there writable
	testbed.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(root) })
	testbed.Check(t, os.Chmod(root, 0o755))
	d := &desk{t: t, root: root, home: root + "/home", dir: root + "/home/src/app"}
	d.env = []string{
		"HOME=" + d.home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "REGISTRY=" + root + "/registry",
		"CONTAIN=" + testbed.Contain(t), "CONTAIN_STATE_DIR=" + root + "/state",
	}
	if home, err := os.UserHomeDir(); err == nil { // the toolchains are the machine's
		for name, standard := range map[string]string{"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"} {
			if dir := os.Getenv(name); dir != "" {
				d.env = append(d.env, name+"="+dir)
			} else {
				d.env = append(d.env, name+"="+home+"/"+standard)
			}
		}
	}
	files := http.FileServer(http.Dir(root + "/registry"))
	plain, secure := httptest.NewServer(files), httptest.NewUnstartedServer(files)
	secure.TLS = d.certify()
	secure.StartTLS()
	for name, server := range map[string]*httptest.Server{"HTTP": plain, "HTTPS": secure} {
		t.Cleanup(server.Close)
		url := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
		_, host, _ := strings.Cut(url, "://")
		d.env, d.hosts = append(d.env, name+"="+url), append(d.hosts, "--allow-host", host)
	}
	d.clear()
	return d
}

// certify makes an authority, and a certificate for localhost.
func (d *desk) certify() *tls.Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Check(d.t, err)
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	authority := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, SubjectKeyId: []byte{1},
	}
	root, err := x509.CreateCertificate(rand.Reader, authority, authority, &key.PublicKey, key)
	testbed.Check(d.t, err)
	server := &x509.Certificate{SerialNumber: big.NewInt(2), Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, NotBefore: from, NotAfter: until}
	leaf, err := x509.CreateCertificate(rand.Reader, server, authority, &key.PublicKey, key)
	testbed.Check(d.t, err)
	testbed.Check(d.t, os.WriteFile(d.root+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root}), 0o644))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}}}
}

// clear starts the home directory afresh.
func (d *desk) clear() {
	testbed.Check(d.t, os.RemoveAll(d.home))
	testbed.Check(d.t, os.MkdirAll(d.dir, 0o755))
	testbed.Check(d.t, os.MkdirAll(d.root+"/registry", 0o755))
	d.outside(`cp ~/../ca.pem ~`)
}

// disown gives the desk to a user who is not root.
func (d *desk) disown() {
	d.outside(fmt.Sprintf("chown -R %d:%[1]d ~/..", testbed.Nobody))
	d.unprivileged, d.env = true, append(d.env, "PATH=/usr/bin:/bin")
}

// command runs a script: outside if flags is nil, and otherwise under the profile.
func (d *desk) command(flags []string, script string) *exec.Cmd {
	argv := []string{"sh", "-ec", script}
	if flags != nil {
		argv = slices.Concat([]string{testbed.Contain(d.t), "run", "--profile", "dev", "--timeout", "2m"}, flags, argv)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = d.dir, d.env
	if d.unprivileged {
		testbed.Unprivileged(cmd)
	}
	return cmd
}

// run runs a script, which must succeed and print want.
func (d *desk) run(flags []string, script string, want ...string) string {
	d.t.Helper()
	output, err := d.command(flags, script).CombinedOutput()
	if err != nil || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(string(output), text) }) {
		d.t.Fatalf("%q %s: %v; want %q in:\n%s", flags, script, err, want, output)
	}
	return string(output)
}

func (d *desk) outside(script string, want ...string) {
	d.t.Helper()
	d.run(nil, script, want...)
}

func (d *desk) inside(script string, want ...string) {
	d.t.Helper()
	d.run([]string{}, script, want...)
}

// list describes each file in a tree, but for those whose path ends in one of skipped.
func (d *desk) list(root string, skipped ...string) (lines []string) {
	testbed.Check(d.t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.ContainsFunc(skipped, func(end string) bool { return strings.HasSuffix(path, end) }) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		info, err := entry.Info()
		if err != nil || entry.IsDir() {
			return err
		}
		text, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			text = fmt.Sprintf("%x", sha256.Sum256([]byte(testbed.Read(d.t, path))))
		}
		lines = append(lines, fmt.Sprint(path[len(root):], " ", info.Mode(), " ", text))
		return nil
	}))
	return lines
}

// same reports the lines that are in only one of two lists.
func same(t testing.TB, what string, want, got []string) {
	t.Helper()
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("%s: missing %s", what, line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("%s: unexpected %s", what, line)
		}
	}
}
