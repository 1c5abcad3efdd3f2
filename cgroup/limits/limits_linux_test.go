package limits_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/cgroup/limits"
	"github.com/contain/contain/internal/test/testbed"
)

func translate(t *testing.T, text string) (*limits.Set, error) {
	t.Helper()
	var r specs.LinuxResources
	testbed.Check(t, json.Unmarshal([]byte(text), &r))
	return limits.New(&r)
}

func TestNewRefusesByName(t *testing.T) {
	for text, want := range map[string]string{
		`{"memory": {"limit": 0}}`:                          "memory.limit is 0",
		`{"memory": {"limit": -2}}`:                         "memory.limit is -2",
		`{"memory": {"reservation": -2}}`:                   "memory.reservation",
		`{"memory": {"swap": 4096}}`:                        "needs a memory.limit",
		`{"memory": {"limit": 8192, "swap": 4096}}`:         "cannot be below",
		`{"memory": {"limit": 8192, "swap": -2}}`:           "cannot be below",
		`{"memory": {"kernel": 1}}`:                         "memory.kernel ",
		`{"memory": {"kernelTCP": 1}}`:                      "memory.kernelTCP",
		`{"memory": {"swappiness": 0}}`:                     "memory.swappiness",
		`{"memory": {"limit": 8192, "swappiness": 60}}`:     "memory.swappiness",
		`{"memory": {"disableOOMKiller": true}}`:            "memory.disableOOMKiller",
		`{"memory": {"useHierarchy": false}}`:               "memory.useHierarchy",
		`{"cpu": {"quota": 999}}`:                           "cpu.quota",
		`{"cpu": {"period": 1000001}}`:                      "cpu.period",
		`{"cpu": {"quota": 1000, "burst": 1001}}`:           "cpu.burst",
		`{"cpu": {"realtimeRuntime": 1}}`:                   "cpu.realtimeRuntime",
		`{"pids": {"limit": -2}}`:                           "pids.limit",
		`{"blockIO": {"weight": 1001}}`:                     "blockIO.weight",
		`{"blockIO": {"leafWeight": 10}}`:                   "blockIO.leafWeight",
		`{"hugepageLimits": [{"pageSize": "../x"}]}`:        "pageSize",
		`{"network": {"classID": 1}}`:                       "network",
		`{"devices": [{"allow": true, "access": "r"}]}`:     "devices[0].access",
		`{"devices": [{"type": "x"}]}`:                      "devices",
		`{"unified": {"memory.max/../../memory.max": "1"}}`: "not the name of a cgroup file",
		`{"unified": {"cgroup.freeze": "1"}}`:               "not a limit",
		`{"unified": {"memory.high": ""}}`:                  "no value",
	} {
		_, err := translate(t, text)
		testbed.WantError(t, err, want)
	}
}

func TestControllersAreOnlyThoseUsed(t *testing.T) {
	for text, want := range map[string][]string{
		`{"memory": {"kernel": -1}, "cpu": {"shares": 0}, "pids": {}, "blockIO": {}, "network": {}}`: nil,
		`{"cpu": {"cpus": "0"}}`: {"cpuset"},
		`{"pids": {"limit": 0}, "memory": {"limit": 4096}, "unified": {"memory.high": "1", "io.weight": "1"}}`: {"io", "memory", "pids"},
	} {
		set, err := translate(t, text)
		testbed.Check(t, err)
		if got := set.Controllers(); !slices.Equal(got, want) || set.Empty() != (want == nil) {
			t.Errorf("%s needs %q, empty %v; want %q", text, got, set.Empty(), want)
		}
	}
}

// newGroup makes a group that has every controller. That means writing to the
// root of the hierarchy, which only a throw-away machine can allow.
func newGroup(t *testing.T) cgroup.Group {
	t.Helper()
	testbed.NeedVM(t, "needs a throw-away machine with every controller")
	root := cgroup.Group("/sys/fs/cgroup")
	all, err := root.Controllers()
	testbed.Check(t, err)
	testbed.Check(t, root.EnableControllers(all...))
	g := root.Child("test-" + rand.Text())
	testbed.Check(t, g.Create())
	t.Cleanup(func() { testbed.Check(t, g.Remove()) })
	return g
}

func apply(t *testing.T, g cgroup.Group, text string) error {
	t.Helper()
	set, err := translate(t, text)
	testbed.Check(t, err)
	return set.Apply(g)
}

func TestKernelHoldsWhatWasAsked(t *testing.T) {
	newGroup(t)
	disk := testbed.Read(t, "/sys/block/vda/dev")
	device := `"major": ` + strings.Replace(disk, ":", `, "minor": `, 1)
	for text, files := range map[string]map[string]string{
		`{"memory": {"limit": 67108864, "reservation": 8192, "swappiness": 0}}`: {
			"memory.max": "67108864", "memory.low": "8192", "memory.swap.max": "0", "memory.oom.group": "1",
		},
		`{"memory": {"limit": 8192, "swap": 12288}}`: {"memory.swap.max": "4096"},
		`{"memory": {"limit": 8192, "swap": -1}}`:    {"memory.swap.max": "max"},
		`{"memory": {"limit": -1, "swap": -1, "reservation": -1}}`: {
			"memory.max": "max", "memory.low": "max", "memory.swap.max": "max", "memory.oom.group": "0",
		},
		`{"cpu": {"quota": 50000, "burst": 1000, "shares": 1024}}`: {"cpu.max": "50000 100000", "cpu.max.burst": "1000", "cpu.weight": "100"},
		`{"cpu": {"quota": -1, "period": 20000, "idle": 1}}`:       {"cpu.max": "max 20000", "cpu.idle": "1"},
		`{"cpu": {"cpus": "1", "mems": "0", "shares": 2}}`:         {"cpuset.cpus": "1", "cpuset.mems": "0", "cpu.weight": "1"},
		`{"pids": {"limit": 0}}`:                                   {"pids.max": "0"},
		`{"pids": {"limit": 7}}`:                                   {"pids.max": "7"},
		`{"pids": {"limit": -1}}`:                                  {"pids.max": "max"},
		`{"blockIO": {"weight": 500}}`:                             {"io.weight": "default 4950"},
		`{"blockIO": {"throttleReadBpsDevice": [{` + device + `, "rate": 600}], "throttleWriteBpsDevice": [{` + device + `, "rate": 0}],
			"throttleWriteIOPSDevice": [{` + device + `, "rate": 30}]}}`: {"io.max": disk + " rbps=600 wbps=max riops=max wiops=30"},
		`{"hugepageLimits": [{"pageSize": "2MB", "limit": 4194304}]}`: {"hugetlb.2MB.max": "4194304"},
		`{"memory": {"limit": 8192}, "unified": {"memory.high": "1M", "memory.oom.group": "0", "cgroup.max.depth": "3"}}`: {
			"memory.high": "1048576", "memory.oom.group": "0", "cgroup.max.depth": "3",
		},
	} {
		g := newGroup(t)
		if err := apply(t, g, text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
		for file, want := range files {
			if got := testbed.Read(t, g.File(file)); got != want {
				t.Errorf("%s: %s holds %q, want %q", text, file, got, want)
			}
		}
	}
}

func TestApplyExplainsARefusal(t *testing.T) {
	g := newGroup(t)
	for text, want := range map[string]string{
		`{"unified": {"memory.hihg": "1"}}`:          "no cgroup setting memory.hihg",
		`{"unified": {"memroy.high": "1"}}`:          "no memroy controller",
		`{"unified": {"memory.high": "lots"}}`:       `refused "lots" for memory.high`,
		`{"cpu": {"cpus": "9999"}}`:                  "cpuset.cpus",
		`{"hugepageLimits": [{"pageSize": "3MB"}]}`:  "no cgroup setting hugetlb.3MB.max",
		`{"rdma": {"absent0": {"hcaHandles": 1}}}`:   "rdma.max",
		`{"unified": {"io.max": "199:199 rbps=99"}}`: "no such device",
	} {
		testbed.WantError(t, apply(t, g, text), want)
	}
	child := g.Child("child")
	testbed.Check(t, child.Create())
	testbed.WantError(t, apply(t, child, `{"pids": {"limit": 1}}`), "pids controller is not delegated")
}

func commandIn(t *testing.T, g cgroup.Group, script string) *exec.Cmd {
	t.Helper()
	dir, err := os.Open(string(g))
	testbed.Check(t, err)
	t.Cleanup(func() { dir.Close() })
	cmd := exec.Command("sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
	return cmd
}

func TestDeviceRules(t *testing.T) {
	g := newGroup(t)
	const readsDisk = "true </dev/vda"
	testbed.Check(t, commandIn(t, g, readsDisk).Run())
	testbed.Check(t, apply(t, g, `{"devices": [{"allow": false, "access": "rwm"}]}`))
	testbed.Check(t, commandIn(t, g, "true </dev/urandom >/dev/null").Run())
	if commandIn(t, g, readsDisk).Run() == nil {
		t.Error("a denied device could be opened")
	}
}

func TestEnableRefusesAnOccupiedGroup(t *testing.T) {
	g := newGroup(t)
	occupant := commandIn(t, g, "read line")
	stdin, err := occupant.StdinPipe()
	testbed.Check(t, err)
	testbed.Check(t, occupant.Start())
	for _, controller := range []string{"memory", "pids"} {
		if err := g.EnableControllers(controller); !errors.Is(err, cgroup.ErrOccupied) {
			t.Errorf("EnableControllers(%s) = %v, want ErrOccupied", controller, err)
		}
	}
	stdin.Close()
	_ = occupant.Wait() // it fails at end of file

	testbed.Check(t, g.EnableControllers("memory", "pids"))
	testbed.Check(t, g.DisableControllers("pids"))
	if got, err := g.EnabledControllers(); !slices.Equal(got, []string{"memory"}) {
		t.Errorf("enabled: %q, %v; want memory", got, err)
	}
}
