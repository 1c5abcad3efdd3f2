package named

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/contain/contain/internal/state/registry"
)

// Signal sends sig to a workload's leader alone.
func Signal(ctx context.Context, name string, sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if !ok || number < 0 {
		return fmt.Errorf("%v is no signal of this system", sig)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, errSilent)
	defer cancel()
	_, err := withEntry(name, func(entry registry.Entry) (struct{}, error) { return struct{}{}, entry.Signal(ctx, number) })
	return err
}
