package supervisor

import "github.com/contain/contain/report"

// naming makes a workload reachable by others than its host. The workload's
// goroutine calls these methods.
type naming struct{}

// prepare comes before the launch, and may change w.config.
func (*naming) prepare(*workload) error { return nil }

// abort follows a failed start, whether or not prepare was reached.
func (*naming) abort() {}

// started comes before the host is told.
func (*naming) started(*workload) {}

// released may refuse a release. If w.offered is set, leftovers are being kept.
func (*naming) released(*workload) error { return nil }

// finished comes when everything has been removed and all output delivered.
func (*naming) finished(*workload, *report.Report) {}
