package host

import (
	"context"
	"errors"
	"io/fs"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// adoptThroughManager follows a start that failed with err. If the supervisor found the
// process fit to adopt but may not move it, systemd is asked to, and the start is tried again.
func (p *plan) adoptThroughManager(ctx context.Context, err error) (wire.Started, error) {
	failure, ok := errors.AsType[*wire.Failure](err)
	if p.Start.Adopt == 0 || p.Start.Site.Backend != report.Systemd || !ok || failure.Stage != wire.Placing || !errors.Is(err, fs.ErrPermission) {
		return wire.Started{}, err
	}
	if err := p.place.Attach(ctx, p.Start.Adopt); err != nil {
		return wire.Started{}, wire.Fail(wire.Placing, err)
	}
	return p.link.start(ctx, &p.Start)
}
