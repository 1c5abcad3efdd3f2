//go:build unix

package tree

import "time"

const (
	// rescuePatience is how long a rescue goes on with no fewer processes left.
	rescuePatience = 5 * time.Second
	rescueInterval = 2 * time.Millisecond
)

// persist repeats round until nothing is left or it has stopped helping. No
// event covers processes that are not our children, so it polls.
func persist(round func() (left int)) bool {
	fewest, since := 0, time.Now()
	for pause := rescueInterval; ; pause = min(2*pause, rescuePatience/50) {
		switch left := round(); {
		case left == 0:
			return true
		case fewest == 0 || left < fewest:
			fewest, since = left, time.Now()
		case time.Since(since) > rescuePatience:
			return false
		}
		time.Sleep(pause)
	}
}
