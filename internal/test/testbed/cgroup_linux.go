package testbed

import (
	"context"
	"crypto/rand"
	"testing"

	"github.com/contain/contain/cgroup"
)

// Cgroup makes a cgroup beneath the test's own, and destroys it afterwards. It
// skips the test where that cannot be done.
func Cgroup(t testing.TB) cgroup.Group {
	t.Helper()
	own, err := cgroup.Current()
	group := own.Child("test-" + rand.Text()[:12])
	if err == nil {
		err = group.Create()
	}
	if err != nil {
		Skip(t, "needs a writable cgroup: "+err.Error())
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience())
		defer cancel()
		if err := group.Destroy(ctx); err != nil {
			t.Error(err)
		}
	})
	return group
}
