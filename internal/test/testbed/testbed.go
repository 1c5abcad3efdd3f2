// Package testbed is what the tests share: the programs under test, bounded
// waits, skips that CI does not let pass, and an observer of processes.
package testbed

import (
	"cmp"
	"context"
	"os"
	"testing"
	"time"
)

// A Bed is a stand-in machine on which CI runs tests that its own cannot.
type Bed string

// The beds.
const (
	VM   Bed = "vm"
	Wine Bed = "wine"
	// Native is a real macOS or Windows machine, or an ordinary Linux one.
	Native Bed = ""
)

// Current returns the bed in which this test is running.
func Current() Bed { return Bed(os.Getenv("CONTAIN_TEST_BED")) }

// Patience bounds every wait for something that should happen at once.
func Patience() time.Duration {
	if Current() != Native {
		return 90 * time.Second
	}
	return 30 * time.Second
}

// Margin is for a limit that a test has to wait out, and that must not run out
// before a starved workload has started or taken its next step.
const Margin = 3 * time.Second

// Skip skips a test for which this machine lacks something. In CI that is a failure.
func Skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must not skip this test: %s", why)
	}
	t.Skip(why)
}

// SkipFor skips a test that another bed runs. In that bed it is [Skip].
func SkipFor(t testing.TB, bed Bed, why string) {
	t.Helper()
	if Current() == bed {
		Skip(t, why)
	}
	t.Skipf("%s (the %s bed runs this test)", why, cmp.Or(bed, "native"))
}

// NeedVM skips a test anywhere but in the VM.
func NeedVM(t testing.TB, why string) {
	t.Helper()
	if Current() != VM {
		SkipFor(t, VM, why)
	}
}

// Context returns a context that ends with the test, or when its patience does.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience())
	t.Cleanup(cancel)
	return ctx
}

// Await waits until done returns true, and fails the test if that takes too long.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	limit := time.Now().Add(Patience())
	for pause := 200 * time.Microsecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Receive returns the next value from c, and fails the test if that takes too long.
func Receive[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience()):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Within returns what f does, and fails the test if that takes too long.
func Within(t testing.TB, what string, f func() error) error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- f() }()
	return Receive(t, what, result)
}

// Dir returns a temporary directory with a short path that any user may write to.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "ct")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o777)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
