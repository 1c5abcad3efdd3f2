package windows_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	sys "golang.org/x/sys/windows"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/windows"
)

// sshLimits are those of an SSH session's job. They are global so that their address holds.
var sshLimits = sys.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{BasicLimitInformation: sys.JOBOBJECT_BASIC_LIMIT_INFORMATION{
	LimitFlags: sys.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | sys.JOB_OBJECT_LIMIT_BREAKAWAY_OK,
}}

func TestDetachedWorkloadLeavesASessionThatAllowsIt(t *testing.T) {
	for name, lenient := range map[string]bool{"ssh": true, "strict": false} {
		t.Run(name, func(t *testing.T) {
			session, err := windows.NewJob()
			testbed.Check(t, err)
			defer session.Close()
			if lenient {
				_, err = sys.SetInformationJobObject(sys.Handle(session), sys.JobObjectExtendedLimitInformation,
					uintptr(unsafe.Pointer(&sshLimits)), uint32(unsafe.Sizeof(sshLimits)))
				testbed.Check(t, err)
			}
			o := testbed.Observe(t)
			args := append([]string{testbed.Contain(t), "start", "--name", name, "--grace", "0", "--"}, o.Argv("publish-parent supervisor publish leader hang")...)
			starter, err := session.Start(args[0], args, &syscall.ProcAttr{Env: os.Environ(), Files: make([]uintptr, 3)})
			testbed.Check(t, err)
			defer starter.Close()
			testbed.Check(t, starter.Wait(testbed.Context(t)))
			o.Await("leader")
			member, err := session.Open(o.Await("supervisor").PID)
			if err == nil {
				member.Close()
			}
			if stayed := err == nil; stayed == lenient {
				t.Errorf("the supervisor stayed in the session's job: %t", stayed)
			}
			testbed.Check(t, exec.Command(testbed.Contain(t), "stop", name).Run())
		})
	}
}

func TestWatchedStreamsStayApart(t *testing.T) {
	var stdout, stderr strings.Builder
	h := newHost(t, "say out warn err", "--idle-timeout", "1h")
	h.cmd.Stdout, h.cmd.Stderr = &stdout, &stderr // which are two pipes to contain
	h.start().wait(0)
	if stdout.String() != "out\n" || stderr.String() != "err\n" {
		t.Errorf("the output is %q, and the errors are %q", &stdout, &stderr)
	}
}
