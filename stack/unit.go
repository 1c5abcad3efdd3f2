package stack

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/state/registry"
)

const unitText = `[Unit]
Description=Services of %s
After=network.target

[Service]
Type=notify
%sWorkingDirectory=%s
Environment=%s %s
ExecStart=%s up
Delegate=yes
KillMode=mixed
OOMPolicy=continue
TimeoutStartSec=infinity
TimeoutStopSec=%d
Restart=on-failure
RestartSec=5

[Install]
WantedBy=%s
`

// Unit returns a systemd unit in which program, the path of the contain command, runs the stack.
// It has the caller's PATH and state directory, and is for the caller's own manager unless system is set.
func (s *Stack) Unit(program string, system bool) (string, error) {
	p, err := s.read()
	if err != nil {
		return "", err
	}
	dir := s.dir()
	if !utf8.ValidString(dir) || strings.ContainsFunc(dir, unicode.IsControl) || strings.TrimRight(dir, ` \`) != dir {
		return "", fmt.Errorf("a unit cannot name the directory %q", dir)
	}
	state, err := registry.DefaultDir()
	if err != nil {
		return "", err
	}
	patience := 30 * time.Second // and every grace, since each service may wait for the last
	for _, service := range p.Services {
		cmd, err := s.command(context.Background(), service)
		if err != nil {
			return "", err
		}
		patience += max(0, cmp.Or(cmd.Grace, contain.DefaultGrace))
	}
	user, target := "", "default.target"
	if system {
		user, target = "User="+strconv.Itoa(os.Getuid())+"\n", "multi-user.target"
	}
	literal := strings.NewReplacer("%", "%%").Replace
	quoted := func(text string) string { return literal(strconv.Quote(text)) }
	return fmt.Sprintf(unitText, literal(filepath.Base(dir)), user, literal(dir), quoted("PATH="+os.Getenv("PATH")), quoted("CONTAIN_STATE_DIR="+state),
		quoted(program), int(patience.Seconds()), target), nil
}
