package stack_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// A runner runs services in the foreground, until it gets TERM.
type runner struct {
	name, file, head, each string
	up, restart            []string // with no restart, the whole stack is stopped and started
}

const supervisorHead = `[supervisord]
nodaemon = true
logfile = %(here)s/log
pidfile = %(here)s/pid
childlogdir = %(here)s
[unix_http_server]
file = %(here)s/socket
[supervisorctl]
serverurl = unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
`

// BenchmarkStack times each runner until every service has run its first command, until one
// has done so again, and until all are gone. Processor time and proportional memory are those of its own processes.
func BenchmarkStack(b *testing.B) {
	testbed.NeedPrograms(b, "foreman", "supervisord")
	contain := testbed.Contain(b)
	runners := []runner{
		{"contain", "Procfile", "", "s%d: ./serve\n", []string{contain, "up"}, []string{contain, "restart", "s0"}},
		{"foreman", "Procfile", "", "s%d: ./serve\n", []string{"foreman", "start"}, nil},
		{
			"supervisord", "conf", supervisorHead, "[program:s%d]\ncommand = ./serve\nstartsecs = 0\n",
			[]string{"supervisord", "-c", "conf"},
			[]string{"supervisorctl", "-c", "conf", "restart", "s0"},
		},
	}
	for _, count := range []int{10, 100} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			samples := map[string][]time.Duration{}
			for b.Loop() {
				for _, r := range runners {
					m := r.measure(b, count)
					for what, took := range map[string]time.Duration{"ready": m.ready, "restart": m.restart, "stop": m.stop, "ready-cpu": m.readyCPU, "idle-cpu": m.idleCPU} {
						samples[r.name+"-"+what] = append(samples[r.name+"-"+what], took)
					}
					b.ReportMetric(float64(m.memory)/(1<<20), r.name+"-MiB")
				}
			}
			for name, times := range samples {
				b.ReportMetric(testbed.Median(times).Seconds()*1000, name+"-ms")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

type measures struct {
	ready, restart, stop time.Duration
	readyCPU, idleCPU    time.Duration // the second is for each second
	memory               uint64
}

func (r runner) measure(b *testing.B, count int) (m measures) {
	p := newProject(b, "")
	file := r.head
	for i := range count {
		file += fmt.Sprintf(r.each, i)
	}
	p.write(r.file, file)
	p.write("started", "")
	testbed.WriteProgram(b, p.Path("serve"), []byte("#!/bin/sh\necho >>started\nexec sleep 100\n"))
	// run returns once that many services have started, in all.
	run := func(argv []string, starts int) (*exec.Cmd, time.Duration) {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = p.Dir, append(slices.Clip(p.env), "PORT=5000")
		began := time.Now()
		testbed.Start(b, cmd)
		for ; time.Since(began) < testbed.Patience(); time.Sleep(time.Millisecond) {
			if info, err := os.Stat(p.Path("started")); err == nil && int(info.Size()) >= starts {
				return cmd, time.Since(began)
			}
		}
		b.Fatalf("%s did not start %d services", r.name, starts)
		return nil, 0
	}
	var up *exec.Cmd
	up, m.ready = run(r.up, count)
	time.Sleep(time.Second) // for its start to die down

	// contain's helpers are the descendants of up while that runs.
	own := []int{up.Process.Pid}
	for s := range procfs.Descendants(up.Process.Pid) {
		if s.Name != "sleep" {
			own = append(own, s.PID)
		}
	}
	m.readyCPU = processorTime(own)
	time.Sleep(2 * time.Second)
	m.idleCPU = (processorTime(own) - m.readyCPU) / 2
	for _, pid := range own {
		size, _ := procfs.ProportionalMemory(pid, procfs.ReadFootprint(pid))
		m.memory += size
	}
	if r.restart != nil {
		var restart *exec.Cmd
		restart, m.restart = run(r.restart, count+1)
		testbed.Check(b, restart.Wait())
	}
	began := time.Now()
	testbed.Check(b, up.Process.Signal(syscall.SIGTERM))
	_ = testbed.Within(b, r.name+" to stop", up.Wait) // some die of the signal
	m.stop = time.Since(began)
	if r.restart == nil {
		m.restart = m.stop + m.ready
	}
	return m
}

func processorTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", pid, thread.Name()))
			nanoseconds, _, _ := strings.Cut(string(stat), " ")
			used, _ := time.ParseDuration(nanoseconds + "ns")
			total += used
		}
	}
	return total
}
