package jobs

import (
	"encoding/json"
	"testing"

	"github.com/contain/contain/report"
)

func TestExecAsJSON(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		u.must("start --name job --empty" + flags)
		for _, c := range []struct {
			line, script   string
			status         int
			reason         report.Reason
			stdout, stderr string
			dropped        int
		}{
			{"job", "echo out; echo err >&2; exit 3", 3, report.Exit, "out\n", "err\n", 0},
			{"--max-output 4 job", "printf 0123456789", 0, report.Exit, "01\n... omitting 6 bytes ...\n89", "", 6},
			{"--timeout 50ms job", "exec sleep 100", 124, report.Timeout, "", "", 0},
			{"absent", "true", 125, report.StartFailed, "", "", 0},
		} {
			var got struct {
				Version        int
				Report         report.Report
				Stdout, Stderr string
				Dropped        int `json:"stdout_dropped_bytes"`
			}
			r := u.contain("exec --json "+c.line, "sh", "-c", c.script)
			if err := json.Unmarshal([]byte(r.out), &got); err != nil || r.status != c.status || got.Version != 1 ||
				got.Report.Reason != c.reason || got.Stdout != c.stdout || got.Stderr != c.stderr || got.Dropped != c.dropped {
				t.Errorf("%s: %v, from %+v", c.line, err, r)
			}
		}
	})
}
