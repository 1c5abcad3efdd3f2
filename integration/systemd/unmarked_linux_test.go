package systemd

import (
	"crypto/rand"
	"os"
	"path"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// Before version 251, systemd does not mark the cgroup of a user's service as delegated.
func TestScopeIsNotTakenFromAServiceWithNoMark(t *testing.T) {
	needVM(t)
	for delegate, backend := range map[string]report.Backend{"yes": report.Cgroup, "no": report.Systemd} {
		o, unit := testbed.Observe(t), "unmarked-"+rand.Text()[:8]+".service"
		launcher := []string{"systemd-run", "--quiet", "--pipe", "--wait", "--collect", "--same-dir", "--unit", unit, "-p", "Delegate=" + delegate}
		if os.Geteuid() != 0 {
			launcher = append(launcher, "--user")
		}
		const gate = `echo $$ >"$0/pid" && mv "$0/pid" "$0/service.pid"; until [ -e "$0/go" ]; do sleep 0.05; done; exec "$@"`
		r := prepare(t, append(launcher, "sh", "-c", strings.ReplaceAll(gate, "$", "$$"), o.Dir), "--memory 64M", "true").start()
		group, err := cgroup.Of(o.Await("service").PID)
		testbed.Check(t, err)
		if path.Base(string(group)) != unit {
			t.Fatalf("the service is in %s", group)
		}
		for _, mark := range []string{"user.delegate", "trusted.delegate"} {
			_ = unix.Removexattr(string(group), mark)
			if _, err := unix.Getxattr(string(group), mark, make([]byte, 1)); err == nil {
				t.Fatalf("%s stays", mark)
			}
		}
		o.Tell("go")
		r.wait().expect(0, report.Exit)
		if got := testbed.ReadReport(t, r.Path("report")).Backend; got != backend {
			t.Errorf("with Delegate=%s the back end is %s", delegate, got)
		}
	}
}
