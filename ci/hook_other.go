//go:build !linux

package ci

import (
	"errors"

	"github.com/contain/contain/internal/outcome"
)

func (*Hook) serve(Runner, []string) (outcome.Status, error) {
	return 0, errors.New("ci needs Linux; here, put contain run before the job's commands")
}
