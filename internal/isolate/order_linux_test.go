package isolate

import (
	"reflect"
	"syscall"
	"testing"
)

func (o *order) String() string {
	var w words
	o.transcribe(&w)
	return string(w.written)
}

func fullOrder() *order {
	return &order{
		Plan: Plan{PIDNamespace: true, ListenPID: true, Program: "p", ProgramFD: 4, Sandbox: &Sandbox{
			Dir: "/d", NetworkNamespace: true, Mounts: []Mount{{Link, "/t", "s"}}, Handled: 1 << 63,
			Grants: []Grant{{"/g", 7}}, Filter: Filter{true, true, true, true},
		}},
		UserNamespace: true, Path: "/p", Argv: []string{"", "\xff\n"}, Env: []string{"A=b"},
		Credential: &syscall.Credential{Uid: 1, Gid: 2, Groups: []uint32{3}, NoSetGroups: true},
		Setsid:     true, Setpgid: true, Setctty: true, Ctty: 2, Streams: [3]bool{true, false, true}, Ruleset: true,
	}
}

func TestOrderRoundTrip(t *testing.T) {
	for _, want := range []*order{{}, fullOrder()} {
		text := want.String()
		if got, err := parseOrder(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("parseOrder(%q) = %#v, %v", text, got, err)
		}
		// Half an order must never pass for one with fewer restrictions.
		for n := range len(text) {
			if _, err := parseOrder(text[:n]); err == nil {
				t.Errorf("the first %d bytes of %q were accepted", n, text)
			}
		}
	}
}

func FuzzParseOrder(f *testing.F) {
	f.Add(fullOrder().String())
	f.Fuzz(func(t *testing.T, text string) {
		if o, err := parseOrder(text); err == nil {
			if again, err := parseOrder(o.String()); err != nil || !reflect.DeepEqual(again, o) {
				t.Errorf("%q does not survive a round trip: %v", text, err)
			}
		}
	})
}
