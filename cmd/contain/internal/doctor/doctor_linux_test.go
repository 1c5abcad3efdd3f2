package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contain/contain/cgroup"
)

func TestRemedyUnderAppArmor(t *testing.T) {
	root := t.TempDir()
	for path, text := range map[string]string{"/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n", appArmorProfile: ""} {
		os.MkdirAll(filepath.Dir(root+path), 0o755)
		os.WriteFile(root+path, []byte(text), 0o644)
	}
	for self, want := range map[string]string{packagedProgram: "sudo cp " + appArmorProfile, "/opt/contain": "give /opt/contain the AppArmor profile"} {
		if got := namespaceRemedyAt(root, self); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if contents, _ := os.ReadFile("../../../../packaging/nfpm.yaml"); len(contents) > 0 && !strings.Contains(string(contents), "dst: "+appArmorProfile+",") {
		t.Error("the package puts the profile elsewhere")
	}
}

// The refusal here is a real one, and passes through Cmd.Run.
func TestDoctorGivesTheCauseOfARefusal(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	d := doctor{ctx: t.Context(), self: self, parent: t.TempDir()}
	_, cause := cgroup.Open(d.parent)
	if cause == nil {
		t.Fatal("a plain directory passes for a cgroup")
	}
	d.tryLimits()
	if got := d.Findings[0]; got.Name != "memory" || got.Available || got.Detail != "cgroup: "+cause.Error() || !strings.Contains(got.Remedy, "memory") {
		t.Errorf("got %+v, want the cause %q", got, cause)
	}
}
