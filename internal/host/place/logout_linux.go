package place

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/remedy"
)

var errEndsAtLogout = remedy.For(
	fmt.Errorf("%w: systemd would end the workload at logout, because this user does not linger", errors.ErrUnsupported),
	`run "loginctl enable-linger" once`)

// ScopeEndsAtLogout reports whether a scope would end sooner than a process that stayed
// where the host is. Unless a user lingers, systemd stops that user's manager, and all
// its scopes, as soon as no process is left in any of the user's logins.
func ScopeEndsAtLogout() bool {
	uid := strconv.Itoa(os.Geteuid())
	if uid == "0" || !underSystemd() {
		return false
	}
	if own, _ := cgroup.Current(); strings.Contains(string(own), "/user@"+uid+".service/") {
		return false
	}
	name := os.Getenv("USER") // for an account that is not in /etc/passwd
	if account, err := user.LookupId(uid); err == nil {
		name = account.Username
	}
	return name == "" || unix.Access("/var/lib/systemd/linger/"+name, unix.F_OK) != nil
}
