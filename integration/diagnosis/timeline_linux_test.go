package diagnosis

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestTraceOfATimeout(t *testing.T) {
	t.Parallel()
	r := begin(t, "--timeline t.json --grace 200ms --idle-timeout "+margin, script(t, `
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def hog(): kept = hold(60); open("out", "wb").write(bytes(1 << 20)); talk(); hang()
def busy():
    while time.process_time() < 0.3: sum(range(100_000)); talk()
    hang()
child("hog", hog); child("busy", busy); hang()`)...).wait(124)
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			TS, Dur  int64
			Args     struct{ Value float64 }
		}
		OtherData struct{ Note string }
	}
	testbed.Check(t, json.Unmarshal([]byte(r.read("t.json")), &trace))
	begins, ends, most := map[string]int64{}, map[string]int64{}, map[string]float64{}
	for _, e := range trace.TraceEvents {
		begins[e.Ph+" "+e.Name], ends[e.Ph+" "+e.Name], most[e.Name] = e.TS, e.TS+e.Dur, max(most[e.Name], e.Args.Value)
	}
	stop, kill := begins["i stop (SIGTERM)"], begins["i kill"]
	if stop < testbed.Margin.Microseconds() || kill < stop+200_000 || begins["X hog"] > stop || ends["X hog"] < stop {
		t.Errorf("events begin at %v and end at %v", begins, ends)
	}
	if most["memory (bytes)"] < 60<<20 || most["processors in use"] == 0 || most["written (bytes/s)"] == 0 || most["processes"] != 3 {
		t.Errorf("the counters reach %v", most)
	}
	wantText(t, trace.OtherData.Note, "Very short processes may be missed")
	if top := r.report.Top; top[0].Name != "busy" || top[0].CPU.Milliseconds() < 250 || r.report.Sampled.Largest.Name != "hog" {
		t.Error(r.read("report.json"))
	}
}

func TestWrittenOnEveryEnding(t *testing.T) {
	t.Parallel()
	const flags = "--timeline t.html --summary summary.md"
	check := func(r *run, ending string) {
		t.Helper()
		testbed.AwaitReport(t, r.Path("report.json")) // which is written last
		wantText(t, r.read("t.html"), `"ending":"`+ending, "</html>")
		if summary := r.read("summary.md"); strings.Count(summary, "###") != 1 || !strings.Contains(summary, "` "+ending) {
			t.Errorf("the summary of %q is:\n%s", ending, summary)
		}
	}
	check(begin(t, flags, "/no/such/program").wait(127), "did not start")

	r := prepare(t, strings.Fields(flags), "sh", "-c", "sleep 100 & exit 3")
	testbed.WriteProgram(t, r.Path("summary.md"), []byte("An earlier step\n"))
	os.Chmod(r.Path("summary.md"), 0o666)
	check(r.start().wait(3), "exited with status 3")
	wantText(t, r.read("summary.md"), "An earlier step\n", "**Leaked processes (1)**\n\n- `sleep (pid ")

	const publish = "echo $PPID >s; mv s supervisor.pid; echo $$ >l; mv l leader.pid; exec sleep 100"
	r = begin(t, flags, "sh", "-c", publish)
	r.Await("leader")
	r.cmd.Process.Kill()
	r.cmd.Wait()
	check(r, "lost its owner")
	r.AssertGone()

	r = begin(t, flags, "sh", "-c", publish)
	r.Await("leader")
	r.Await("supervisor").Kill()
	check(r.wait(125), "lost its supervisor")

	wantText(t, begin(t, "--timeline t.txt", "true").wait(125).stderr, "must end in .html or .json")
	wantText(t, begin(t, "--timeline no/t.json", "true").wait(125).stderr, "cannot write the timeline to /", "/no/t.json: no such file")
	wantText(t, begin(t, "--timeline t.json --events ./t.json", "true").wait(125).stderr, "go there too")
	wantText(t, begin(t, "--summary /dev/full", "true").wait(125).stderr, "write the summary")
}

// browse opens a page in Chromium, which has no network, and returns the DOM after its script has run.
func browse(t *testing.T, page string, flags ...string) string {
	t.Helper()
	need(t, "chromium")
	profile := t.TempDir()
	cmd := exec.CommandContext(testbed.Context(t), testbed.Contain(t), append(append([]string{
		"run", "-q", "--", "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + profile, "--window-size=1100,900", "--dump-dom",
		"--no-sandbox", // it is root in the namespace
	}, flags...), "file://"+page)...)
	cmd.Env = append(os.Environ(), "HOME="+profile)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	dom, err := cmd.Output()
	if cmd.Process == nil {
		testbed.Skip(t, "needs a network namespace: "+err.Error())
	} else if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &complaints)
	}
	return regexp.MustCompile(`(?s)<script.*?</script>`).ReplaceAllString(string(dom), "")
}

func TestPageInChromium(t *testing.T) {
	need(t, "make")
	const hostile, argument = "<img src=x>", "</script><h3>"
	r := prepare(t, strings.Fields("--timeline t.html --show-args --idle-timeout "+margin), "make", "-j3")
	testbed.WriteProgram(t, r.Path("hog.py"), []byte(prelude+fmt.Sprintf(`name(%q); kept = hold(80); hang()`, hostile)))
	testbed.WriteProgram(t, r.Path("Makefile"), fmt.Appendf(nil, "all: a b\na:\n\t%s hog.py '%s'\nb:\n\tsleep 100\n", python, argument))
	r.start().wait(124)

	for scheme, dark := range []bool{true, false} {
		picture := filepath.Join(t.TempDir(), "page.png")
		dom := browse(t, r.Path("t.html"), "--screenshot="+picture, fmt.Sprint("--blink-settings=preferredColorScheme=", scheme))
		wantText(t, dom, "<h1>make was ended for being idle", `id="memory"`, `id="cpu"`, `id="io"`, `class="process"`, "stop (SIGTERM)",
			"MiB: "+html.EscapeString(hostile), html.EscapeString(argument), "Very short processes may be missed")
		if strings.Contains(dom, "<img") || strings.Contains(dom, "<h3") || strings.Contains(dom, "NaN") {
			t.Errorf("the page is damaged:\n%s", dom)
		}
		file, err := os.Open(picture)
		testbed.Check(t, err)
		defer file.Close()
		image, err := png.Decode(file)
		testbed.Check(t, err)
		culprit := 0
		for x := range image.Bounds().Dx() {
			for y := range image.Bounds().Dy() {
				if r, g, b, _ := image.At(x, y).RGBA(); r>>8 == 0xf0 && g>>8 == 0x8c && b>>8 == 0x4a {
					culprit++
				}
			}
		}
		if background, _, _, _ := image.At(2, 2).RGBA(); (background < 0x8000) != dark || culprit < 20_000 {
			t.Errorf("dark is %t: the background's red is %#x, and %d pixels have the culprit's colour", dark, background>>8, culprit)
		}
	}
	if outside := regexp.MustCompile(`(?i)\b(src|href)=["']|url\(|@import`).FindString(r.read("t.html")); outside != "" {
		t.Errorf("the page has %s", outside)
	}
}
