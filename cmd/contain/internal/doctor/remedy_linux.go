package doctor

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/report"
)

func backendRemedy(backend report.Backend) string {
	switch {
	case backend == report.Cgroup:
		return cgroupRemedy()
	case backend == report.Systemd && !exists("/run/systemd/system"):
		return "none is needed while another back end works; this one needs a machine that was booted with systemd"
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
	if v1, v1Err := cgroup.OfV1(os.Getpid(), "pids"); err != nil && v1Err == nil {
		own, err = v1, nil
	}
	switch {
	case err != nil:
		return "mount the cgroup v2 hierarchy, or boot with systemd.unified_cgroup_hierarchy=1"
	case errors.Is(unix.Access(string(own), unix.W_OK), unix.EROFS):
		return place.ContainerRemedy
	case exists("/run/systemd/system") && !own.IsV1():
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

// Where the .deb puts its AppArmor profile, and the one program that the profile names.
const appArmorProfile, packagedProgram = "/usr/share/contain/apparmor/contain", "/usr/bin/contain"

func namespaceRemedy() string {
	self, _ := os.Executable()
	return namespaceRemedyAt("", self)
}

// namespaceRemedyAt is for the machine whose files are under root, and contain's path there.
func namespaceRemedyAt(root, self string) string {
	is := func(setting, value string) bool {
		text, _ := os.ReadFile(root + "/proc/sys/" + strings.ReplaceAll(setting, ".", "/"))
		return strings.TrimSpace(string(text)) == value
	}
	const sysctl, appArmor = "allow user namespaces: sudo sysctl ", "kernel.apparmor_restrict_unprivileged_userns"
	switch {
	case is("user.max_user_namespaces", "0"):
		return sysctl + "user.max_user_namespaces=15000"
	case is("kernel.unprivileged_userns_clone", "0"):
		return sysctl + "kernel.unprivileged_userns_clone=1"
	case is(appArmor, "1") && self == packagedProgram && exists(root+appArmorProfile):
		return "load contain's AppArmor profile: sudo cp " + appArmorProfile + " /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/contain"
	case is(appArmor, "1"):
		return "give " + self + " the AppArmor profile in contain's docs/sandbox.md, or " + sysctl + appArmor + "=0"
	}
	return "let the container make namespaces and mount /proc: docker run --security-opt seccomp=unconfined --security-opt systempaths=unconfined"
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
