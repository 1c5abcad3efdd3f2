package place

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/windows"
)

func TestJobLimits(t *testing.T) {
	for _, c := range []struct {
		resources   string
		want        windows.Limits
		err         string
		unsupported bool
	}{
		{resources: `{"memory": {}, "blockIO": {}, "devices": [], "unified": {}}`},
		{resources: `{"memory": {"limit": -1, "swap": -1}, "cpu": {"quota": -1}, "pids": {"limit": -1}}`},
		{resources: `{"memory": {"limit": 4096, "swap": 4096}, "pids": {"limit": 7}}`, want: windows.Limits{Memory: 4096, Processes: 7}},
		{resources: `{"cpu": {"quota": 50000}}`, want: windows.Limits{CPUs: 0.5}},
		{resources: `{"cpu": {"quota": 50000, "period": 25000}}`, want: windows.Limits{CPUs: 2}},
		{resources: `{"pids": {"limit": 0}}`, err: "pids.limit must be positive"},
		{resources: `{"memory": {"limit": -2}}`, err: "memory.limit must be positive"},
		{resources: `{"memory": {"limit": 4096, "swap": 8192}}`, err: "memory.swap", unsupported: true},
		{resources: `{"cpu": {"cpus": "0"}}`, err: "cpu.cpus", unsupported: true},
		{resources: `{"unified": {"memory.max": "1"}}`, err: "unified", unsupported: true},
	} {
		var resources, original specs.LinuxResources
		if err := errors.Join(json.Unmarshal([]byte(c.resources), &resources), json.Unmarshal([]byte(c.resources), &original)); err != nil {
			t.Fatal(err)
		}
		got, err := JobLimits(&resources)
		switch {
		case c.err == "" && (err != nil || got != c.want):
			t.Errorf("%s: got %+v, %v; want %+v", c.resources, got, err, c.want)
		case c.err != "" && (err == nil || !strings.Contains(err.Error(), c.err) || errors.Is(err, errors.ErrUnsupported) != c.unsupported):
			t.Errorf("%s: the error is %v, want %q", c.resources, err, c.err)
		case !reflect.DeepEqual(resources, original):
			t.Errorf("%s: the caller's resources were changed", c.resources)
		}
	}
}
