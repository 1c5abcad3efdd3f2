//go:build !linux

package named_test

import "testing"

func playUnix(role string) { panic("no role " + role) }

func TestWhatNeedsLinuxIsRefused(t *testing.T) {
	u := newUser(t)
	u.want(125, u.fixture("start --name a --ready-port 3000", "hang"), "needs Linux")
	u.ok(u.fixture("start --name a", "hang")...)
	u.want(125, []string{"pause", "a"}, "only Linux")
}
