//go:build !linux

package supervisor

import (
	"errors"
	"fmt"

	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

func (*workload) pause() error {
	return fmt.Errorf("only Linux can freeze a whole workload: %w", errors.ErrUnsupported)
}

func (w *workload) resume() error { return w.pause() }

func (w *workload) glance() idle.Sample { return w.tree.Sample() }

func memoryInUse(lease.Site, []report.Process) *uint64 { return nil }
