package mcp_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkMCPRun takes turns between a call and bubblewrap with like confinement.
func BenchmarkMCPRun(b *testing.B) {
	c := connect(b)
	testbed.Compare(b, 300,
		testbed.Timed(b, "call", func() error { c.run("true"); return nil }),
		testbed.Bubblewrap(b, c.Dir, "bash", "-c", "true"))
}

// BenchmarkLinkingTheSDK gives what "contain run" would lose if the server were no program of its own.
func BenchmarkLinkingTheSDK(b *testing.B) {
	dir := testbed.Dir(b)
	added, err := filepath.Abs("../../cmd/contain/sdk.go")
	testbed.Check(b, errors.Join(err,
		os.WriteFile(dir+"/sdk.go", []byte("package main\nimport _ \"github.com/modelcontextprotocol/go-sdk/mcp\"\n"), 0o644),
		os.WriteFile(dir+"/overlay", fmt.Appendf(nil, `{"Replace": {%q: %q}}`, added, dir+"/sdk.go"), 0o644)))
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", dir+"/overlay", "-o", dir+"/contain", filepath.Dir(added))
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	testbed.Check(b, build.Run())
	testbed.Compare(b, 500,
		testbed.Program(b, "linked", "", dir+"/contain", "run", "--", "true"),
		testbed.Program(b, "contain", "", testbed.Contain(b), "run", "--", "true"))
}

// BenchmarkMCPFootprint gives what the server and every helper beneath it gain from the 1,000th call to the 10,000th.
func BenchmarkMCPFootprint(b *testing.B) {
	c := connect(b)
	measure := func(calls int) (resident int64, descriptors, threads int) {
		for range calls {
			c.run("echo hello")
		}
		server, _ := procfs.ReadStat(c.server.Process.Pid)
		for _, s := range append(slices.Collect(procfs.Descendants(server.PID)), server) {
			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.PID))
			testbed.Check(b, err)
			resident, descriptors = resident+int64(procfs.ReadFootprint(s.PID).Total()), descriptors+len(open)
			threads += s.Threads
		}
		return resident, descriptors, threads
	}
	for b.Loop() {
		resident, descriptors, threads := measure(1000)
		laterResident, laterDescriptors, laterThreads := measure(9000)
		b.ReportMetric(float64(resident)/(1<<20), "MiB")
		b.ReportMetric(float64(descriptors), "descriptors")
		b.ReportMetric(float64(laterResident-resident)/(1<<20), "MiB-gained")
		b.ReportMetric(float64(laterDescriptors-descriptors), "descriptors-gained")
		b.ReportMetric(float64(threads), "threads")
		b.ReportMetric(float64(laterThreads-threads), "threads-gained")
	}
}
