package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/contain/contain/report"
)

// version is that of the records, the control protocol and the directory layout.
const version = 1

// A Record is what is stored about a workload. It never holds the environment.
type Record struct {
	Version int       `json:"version"`
	Command []string  `json:"command"`
	Started time.Time `json:"started"`
	First   time.Time `json:"first_started,omitzero"` // of the run that restarts have continued
	Boot    string    `json:"boot,omitzero"`          // differs after each restart of the machine

	Backend report.Backend `json:"backend,omitzero"`
	PID     int            `json:"pid,omitzero"`   // the leader's
	Birth   uint64         `json:"birth,omitzero"` // its start time, which with PID and Boot names one process
	Cgroup  string         `json:"cgroup,omitzero"`
	Mark    string         `json:"mark,omitzero"` // by which the pgroup back end finds its processes

	// Supervisor is for reaching one that does not answer. The first release did not store it.
	Supervisor Holder `json:"supervisor,omitzero"`
	Keeper     Holder `json:"keeper,omitzero"`  // which answers in its place if it dies
	Machine    string `json:"machine,omitzero"` // the host name, which tells containers apart

	Detached bool      `json:"detached,omitzero"` // it began in a session of its own
	TempDirs []TempDir `json:"temp_dirs,omitzero"`

	FailLeftovers bool                   `json:"fail_leftovers,omitzero"`
	Published     []report.PublishedPort `json:"published,omitzero"`

	// These are set when the workload has ended.
	Ended   time.Time      `json:"ended,omitzero"`
	Report  *report.Report `json:"report,omitzero"`
	LogLost int64          `json:"log_lost_bytes,omitzero"`
	Gone    bool           `json:"gone,omitzero"` // it is proved that nothing is left, although Report could not say so
}

// A TempDir is a directory to be removed when the workload has ended, with any link to it.
type TempDir struct {
	Path string `json:"path"`
	Link string `json:"link,omitzero"`
}

// A Holder is the process that has claimed a name.
type Holder struct {
	PID   int    `json:"pid"`
	Birth uint64 `json:"birth"`
}

// ErrNewer is matched by the error for a record that a later release wrote.
var ErrNewer = errors.New("written by a newer version of contain")

// Rebooted reports whether the machine, or the container, has been restarted since the
// workload began, in which case nothing of it is left.
func (r Record) Rebooted() bool {
	now := bootID()
	return (r.Boot != "" && now != "" && r.Boot != now) || (r.ThisBoot() && r.predatesInit())
}

// FirstStart returns when the workload was started, restarts aside.
func (r Record) FirstStart() time.Time { return cmp.Or(r.First, r.Started) }

// ThisBoot reports whether the workload is known to have begun since the last restart.
func (r Record) ThisBoot() bool { return r.Boot != "" && r.Boot == bootID() }

// Lost reports, of the record of an entry that is not live, whether processes may remain.
func (r Record) Lost() bool {
	// Only its supervisor, or a process that adopted them, knew all the processes of such a workload.
	untraced := r.Report != nil && r.Backend == report.Subreaper && r.Report.Reason == report.SupervisorLost && !r.Report.Guarantees.EscapeesHeld
	return (r.Report == nil || untraced) && !r.Gone && !r.Rebooted()
}

func parseRecord(data []byte) (Record, error) {
	// A record of another version may fail to parse as this one.
	var head struct {
		Version int `json:"version"`
	}
	var record Record
	err := json.Unmarshal(data, &head)
	if err == nil && head.Version > version {
		return Record{}, fmt.Errorf("format %d, %w", head.Version, ErrNewer)
	}
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err == nil && (record.Version != version || record.Started.IsZero()) {
		err = errors.New("no version or start time")
	}
	if err != nil {
		return Record{}, fmt.Errorf("damaged: %w", err)
	}
	return record, nil
}

// A record is written to one of these, which is then renamed.
const (
	nextDraft = recordFile + ".next"
	lastDraft = recordFile + ".last" // for how the workload ended
)

// reserve sets disk space aside in a draft, before the workload's log can fill the disk.
func reserve(dir *os.Root, draft string, record Record) error {
	size := 16 << 10
	for _, arg := range record.Command {
		size += len(arg)
	}
	return dir.WriteFile(draft, bytes.Repeat([]byte{' '}, size), 0o600)
}

// writeRecord does not sync: a crash of the machine ends the workload too, and
// then costs at worst a damaged record.
func writeRecord(dir *os.Root, draft string, record Record) error {
	record.Version = version
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	file, err := dir.OpenFile(draft, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	n, err := file.Write(append(data, '\n'))
	if err := errors.Join(err, file.Truncate(int64(n)), file.Close()); err != nil {
		return err
	}
	return dir.Rename(draft, recordFile)
}
