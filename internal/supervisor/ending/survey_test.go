package ending

import (
	"testing"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
)

func TestPaceOfSurveys(t *testing.T) {
	const limit, never = 1 << 50, time.Duration(-1)
	for _, c := range []struct {
		name      string
		limits    wire.Limits
		recording bool
		survey    wire.Survey
		want      time.Duration
	}{
		{"nothing asks for one", wire.Limits{}, false, wire.Survey{}, never},
		{"far from the limit", wire.Limits{Memory: limit}, false, wire.Survey{}, longestLimitCheck},
		{"near the limit", wire.Limits{Memory: limit}, false, wire.Survey{Memory: limit - 1<<20}, shortestLimitCheck},
		{"near the other limit", wire.Limits{Memory: limit, Tasks: 10}, true, wire.Survey{Tasks: 9}, shortestLimitCheck},
		{"dear, near the limit", wire.Limits{Tasks: 10}, false, wire.Survey{Tasks: 9, Cost: 40 * time.Millisecond}, 1200 * time.Millisecond},
		{"recording", wire.Limits{}, true, wire.Survey{}, longestRecording},
		{"dear, recording", wire.Limits{}, true, wire.Survey{Cost: 40 * time.Millisecond}, 2800 * time.Millisecond},
	} {
		world, now := &recorder{sample: never}, time.Unix(1, 0)
		m := New(config.Ending{}, false, world)
		m.Watch(config.Idle{}, c.limits, now)
		m.Record(c.recording, now)
		now = now.Add(time.Hour)
		m.Sampled(wire.Sample{Survey: &c.survey}, now)
		if world.sample != c.want {
			t.Errorf("%s: the next sample is in %v, want %v", c.name, world.sample, c.want)
		}
		if c.want != never && (m.SurveyDue(now.Add(c.want-1)) || !m.SurveyDue(now.Add(c.want))) {
			t.Errorf("%s: the next survey is not due with that sample", c.name)
		}
	}
}
