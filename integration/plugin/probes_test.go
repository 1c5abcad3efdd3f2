package plugin_test

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// Each probe asserts what plain go-plugin leaves behind, which proves that it
// would see the same under the runner.

const hasInterrupts = runtime.GOOS != "windows"

func TestProbeCallCancelled(t *testing.T) {
	for _, call := range []string{"unary", "stream"} {
		for _, temper := range []string{"obedient", "stubborn"} {
			t.Run(call+"/"+temper, func(t *testing.T) {
				eachWay(t, func(t *testing.T, w way) { probeCancellation(t, w, call, temper) })
			})
		}
	}
}

func probeCancellation(t *testing.T, w way, call, temper string) {
	h, plugin := startPlugin(t, w)
	h.order(call + " work " + temper)
	child := h.await("child")

	h.send("cancel")
	if failure := h.answer("cancel"); !strings.Contains(failure, "Canceled") {
		t.Errorf("the call ended with %q", failure)
	}
	want := "exit status 0"
	if hasInterrupts && temper == "stubborn" {
		h.read("child.ignored")
		h.assertAnswers(child)
		h.Tell("escalate")
		want = "signal: killed"
	}
	if end := h.read("child.reaped"); hasInterrupts && end != want {
		t.Errorf("the child ended with %q, want %q", end, want)
	}
	if !child.Gone() {
		t.Error("the child is still there")
	}
	h.assertAnswers(plugin)
	h.order("do echo")
	h.order("kill")
	h.AssertGone()
}

func TestProbePluginKilled(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		h, plugin := startPlugin(t, w)
		family := h.family()
		plugin.Kill()
		h.order("await-exit")
		if w == plain {
			h.order("kill")
			h.assertAnswers(family...)
			return
		}
		h.assertNothingLeft()
	})
}

func TestProbeHostKilledDuringCall(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		h, plugin := startPlugin(t, w)
		h.order("unary work obedient")
		child := h.await("child")
		h.kill()
		if w == plain {
			h.read("child.reaped")
			if !child.Gone() {
				t.Error("the child is still there")
			}
			h.assertAnswers(plugin)
			return
		}
		h.awaitNothingLeft()
	})
}

func TestProbeHostKilled(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		h, plugin := startPlugin(t, w)
		family := h.family()
		h.order("callback") // which leaves a socket of the host's
		h.kill()
		if w == plain {
			h.assertAnswers(append(family, plugin)...)
			if runtime.GOOS != "windows" && len(entries(t, h.temp)) == 0 {
				t.Error("the baseline left no socket")
			}
			return
		}
		h.awaitNothingLeft()
	})
}

func TestProbeClientCloses(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		h, plugin := startPlugin(t, w)
		family := h.family()
		h.order("kill")
		if w == plain {
			if !plugin.Gone() {
				t.Error("the plugin is still there")
			}
			h.assertAnswers(family...)
			return
		}
		h.assertNothingLeft()
	})
}

func TestProbeNoHandshake(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		// The timeout must outlast the start of three processes. It is a sixth of
		// the patience with which the answer is then awaited.
		h := newHost(t, w, "mute")
		h.start()
		h.send("start " + (testbed.Patience() / 6).Round(time.Second).String())
		plugin := h.await("plugin")
		family := []*testbed.Process{h.await("child"), h.await("grandchild")}

		failure := h.answer("start")
		if w == plain {
			if failure != "timeout while waiting for plugin to start" {
				t.Errorf("the error is %q", failure)
			}
			testbed.Await(t, "the plugin to be killed", plugin.Gone)
			h.assertAnswers(family...)
			return
		}
		h.assertNothingLeft()
		assertMentions(t, failure, "no handshake within the start timeout", "still loading the model")
	})
}

func TestProbePluginUsesContain(t *testing.T) {
	t.Run("cancelled", func(t *testing.T) {
		eachWay(t, func(t *testing.T, w way) {
			h, plugin := startPlugin(t, w)
			h.order("unary contain")
			child, grandchild := h.await("child"), h.await("grandchild")
			h.send("cancel")
			h.answer("cancel")
			if h.read("workload.ended") != "true" {
				t.Error("the plugin's workload did not end as cancelled")
			}
			if !child.Gone() || !grandchild.Gone() {
				t.Error("the plugin's workload is still there")
			}
			h.assertAnswers(plugin)
			h.order("kill")
		})
	})
	t.Run("killed", func(t *testing.T) {
		eachWay(t, func(t *testing.T, w way) {
			h, plugin := startPlugin(t, w)
			h.order("unary contain")
			h.await("child")
			h.await("grandchild")
			plugin.Kill()
			h.order("await-exit")
			if w == plain { // the plugin's own supervisor sees to it, in its own time
				h.AwaitGone()
				return
			}
			h.assertNothingLeft()
		})
	})
}

func assertMentions(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}
