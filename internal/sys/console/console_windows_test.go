package console

import (
	"testing"

	"golang.org/x/sys/windows"
)

func TestShieldHandlesEveryEvent(t *testing.T) {
	for event := range uintptr(windows.CTRL_SHUTDOWN_EVENT + 1) {
		if handled, _, _ := alwaysHandled.Call(event); uint32(handled) == 0 {
			t.Errorf("event %d is not handled", event)
		}
	}
}

func TestIgnoreCtrlC(t *testing.T) {
	defer IgnoreCtrlC(IgnoresCtrlC())
	for _, ignore := range []bool{true, false} {
		IgnoreCtrlC(ignore)
		if IgnoresCtrlC() != ignore {
			t.Errorf("after IgnoreCtrlC(%v), IgnoresCtrlC says otherwise", ignore)
		}
	}
}
