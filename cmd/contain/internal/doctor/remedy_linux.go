package doctor

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/report"
)

func backendRemedy(backend report.Backend) string {
	switch {
	case backend == report.Cgroup:
		return cgroupRemedy()
	case backend == report.Systemd && !exists("/run/systemd/system"):
		return "none is needed while another back end works; this one needs a host that was booted with systemd"
	case backend == report.Systemd && os.Geteuid() != 0:
		return fmt.Sprintf("start a user manager: sudo loginctl enable-linger %[1]d; export XDG_RUNTIME_DIR=/run/user/%[1]d", os.Geteuid())
	case backend == report.Systemd:
		return "see that the manager answers: systemctl is-system-running"
	default:
		return "mount this PID namespace's own /proc: mount -t proc proc /proc"
	}
}

func cgroupRemedy() string {
	own, err := cgroup.Current()
	switch {
	case err != nil:
		return "mount the cgroup v2 hierarchy, or boot with systemd.unified_cgroup_hierarchy=1"
	case errors.Is(unix.Access(string(own), unix.W_OK), unix.EROFS):
		return "give the container a writable cgroup: docker run --security-opt writable-cgroups=true, or podman run --systemd=always"
	case exists("/run/systemd/system"):
		return "set Delegate=yes in the service's unit, or run under: systemd-run --user --scope -p Delegate=yes"
	default:
		return fmt.Sprintf(`have root delegate a cgroup to this shell: d=%s/user-%[2]d; sudo sh -c "mkdir $d && chown -R %[2]d $d && echo $$ >$d/cgroup.procs"`, own, os.Geteuid())
	}
}

func controllerRemedy(controller string) string {
	if exists("/run/systemd/system") {
		return "set Delegate=cpu memory pids in the service's unit or, for a login, in a drop-in for user@.service"
	}
	return fmt.Sprintf("pass --cgroup-parent a writable cgroup that has no processes, and has %s in its cgroup.controllers", controller)
}

func namespaceRemedy() string {
	for _, setting := range []struct{ name, forbids, allows string }{
		{"user.max_user_namespaces", "0", "15000"},
		{"kernel.unprivileged_userns_clone", "0", "1"},
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "0"},
	} {
		value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(setting.name, ".", "/"))
		if strings.TrimSpace(string(value)) == setting.forbids {
			return fmt.Sprintf("allow user namespaces: sudo sysctl %s=%s", setting.name, setting.allows)
		}
	}
	return "let the container make namespaces and mount /proc: docker run --security-opt seccomp=unconfined --security-opt systempaths=unconfined"
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
