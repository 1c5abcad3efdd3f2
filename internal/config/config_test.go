package config

import (
	"bytes"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/report"
)

// first has every setting that version 1 of a description had.
func first() *Config {
	return &Config{
		Path: "/bin/\xff", Args: []string{"", `"\`, "é\n"}, Dir: "/dir", From: "/from", User: "me", Empty: true, Name: "web", Detach: true, LogLimit: 1,
		Variables: Variables{Clear: true, Unset: []string{"A*"}, Set: []string{"B=\xfe", "C"}},
		Ready:     &Readiness{Ports: []int{1}, HTTP: "http://a", Log: "b", Notify: true, Command: "c", Timeout: 2},
		Timeout:   3, Idle: Idle{4, CPU | IO}, CPUTime: 5, LeasePID: 6, BeforeStop: "d",
		Ending:  Ending{Linger: 7, Grace: 8, StopSignal: 9, StopTarget: StopLeader, Leftovers: Wait, BeforeStop: 10},
		Backend: "cgroup", CgroupParent: "/e", Resources: &specs.LinuxResources{Unified: map[string]string{"pids.max": "11"}}, SampledLimits: true,
		Sandbox: &Sandbox{
			Read: []string{"/f"}, Write: []string{"/g"}, HostNetwork: true, AllowHosts: []string{"h"}, Publish: []report.PublishedPort{{Outside: 12, Inside: 13}},
			ListenUnix: true, Waive: []string{"i"}, Profile: "dev", Workspace: "/j", DenyWrite: []string{`/k\[`}, Hide: []string{"/cl\xe9"}, TmpSize: 14, Overlay: "l", Explain: true,
		},
		PIDNamespace: true, PTY: true, KeepInputOpen: true, TempDirEnv: []string{"M"}, TempDirLink: "/n", SHA256: []byte{0xff}, Supervisor: "/o",
		ReportPath: "/p", EventsPath: "/q", TimelinePath: "/r", SummaryPath: "/s", ShowArgs: true,
	}
}

func TestDescription(t *testing.T) {
	c := first()
	c.Env = Env{"SECRET=value"}
	now, err := c.Describe()
	if err != nil || bytes.Contains(now, []byte("SECRET")) {
		t.Fatalf("got %s, %v", now, err)
	}
	stored, err := os.ReadFile("testdata/description-v1.json")
	if err != nil {

		t.Fatal(err)
	}
	for _, description := range [][]byte{now, stored} {
		if got, err := Restore(description); err != nil || !reflect.DeepEqual(got, first()) {
			t.Errorf("%s became %+v, %v", description, got, err)
		}
	}
}

func TestDescriptionThatCannotBeUsed(t *testing.T) {
	leased, _ := (&Config{LeaseFile: os.Stdin}).Describe()
	for stored, want := range map[string]string{
		string(leased):                       "it was started with LeaseFile",
		`{"Version":2}`:                      "later version",
		`{"Version":1,"Config":{"Novel":1}}`: "later version",
		`{"Version":1,"Con`:                  "damaged",
		`{}`:                                 "damaged",
	} {
		if _, err := Restore([]byte(stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", stored, err, want)
		}
	}
}

func TestSettingWithNoEffectIsRefused(t *testing.T) {
	for want, c := range map[string]Config{
		"IdleOn has no effect without IdleTimeout":           {Idle: Idle{On: CPU}},
		"KeepInputOpen has no effect without PTY":            {KeepInputOpen: true},
		"LogLimit has no effect without Detach":              {LogLimit: 1 << 20},
		"BeforeStopTimeout has no effect without BeforeStop": {Ending: Ending{BeforeStop: 1}},
		"runs only after a timeout":                          {BeforeStop: "true"},
		"without a limit on memory or processes":             {SampledLimits: true},
		"has no effect without a condition":                  {Ready: &Readiness{Timeout: 1}},
	} {
		c.Ending.StopSignal = syscall.SIGTERM
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
