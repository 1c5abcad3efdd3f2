package wrapper

import (
	"bytes"
	"testing"
)

func FuzzWithoutMainPID(f *testing.F) {
	f.Add([]byte("READY=1\nMAINPID=7\nSTATUS=MAINPID\nMAINPIDFD=1"))
	f.Fuzz(func(t *testing.T, text []byte) {
		kept := withoutMainPID(text)
		if bytes.HasPrefix(kept, []byte("MAINPID")) || bytes.Contains(kept, []byte("\nMAINPID")) {
			t.Errorf("%q became %q", text, kept)
		}
		if !bytes.Contains(text, []byte("MAINPID")) && !bytes.Equal(kept, text) {
			t.Errorf("%q was changed to %q", text, kept)
		}
	})
}
