//go:build unix

package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain/internal/sys/remedy"
)

// patience bounds the wait for a directory service.
const patience = 30 * time.Second

var errUnknown = errors.New("there is no such user")

// Assign has a process that is started with sys run as the user with that name or number.
func Assign(sys *syscall.SysProcAttr, name string) (*Account, error) {
	a, err := lookup(name)
	if err != nil {
		return nil, err
	}
	if a.Groups, err = a.findGroups(); err != nil {
		return nil, fmt.Errorf("look up the user's groups: %w", err)
	}
	same := int(a.UID) == os.Geteuid()
	already := same && int(a.GID) == os.Getegid() && slices.Equal(a.Groups, ownGroups())
	switch {
	case already || os.Geteuid() == 0:
	case same:
		return nil, errors.New("this process has other groups than that user's, and only root can change them")
	default:
		return nil, remedy.For(errors.New("only root can change the user"), "run contain as root, or as that user")
	}
	sys.Credential = &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups, NoSetGroups: already}
	return a, nil
}

// Other returns the user as whom a process with sys runs, or nil if that is the
// caller. It has the IDs in sys, and no name or home if they are no account's.
func Other(sys *syscall.SysProcAttr) (*Account, error) {
	if sys == nil || sys.Credential == nil || int(sys.Credential.Uid) == os.Geteuid() {
		return nil, nil //nolint:nilnil // nil is the caller
	}
	c := sys.Credential
	a, err := lookup(strconv.FormatUint(uint64(c.Uid), 10))
	if errors.Is(err, errUnknown) {
		a = &Account{UID: c.Uid}
	} else if err != nil {
		return nil, err
	}
	a.GID, a.Groups = c.Gid, set(c.Gid, c.Groups)
	return a, nil
}

// Attributes returns those of a process that runs as the user. It returns nil for a nil Account.
func (a *Account) Attributes() *syscall.SysProcAttr {
	if a == nil {
		return nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}}
}

// lookup asks the system's own programs, which know the users of LDAP and its
// like. Without cgo, package os/user knows only those in /etc/passwd.
func lookup(name string) (*Account, error) {
	if name == "" || name[0] == '-' || strings.ContainsAny(name, ":\n\x00") {
		return nil, errUnknown
	}
	program, option, notFound := "getent", "passwd", 2
	if runtime.GOOS == "darwin" {
		program, option, notFound = "id", "-P", 1
	}
	text, err := ask(program, option, name)
	asked := !errors.Is(err, exec.ErrNotFound)
	if !asked {
		text, err = os.ReadFile("/etc/passwd")
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notFound {
		return nil, errUnknown
	} else if err != nil {
		return nil, fmt.Errorf("look the user up: %w", err)
	}
	// A directory may answer with another spelling of a name. But getent also takes 4294967296 for 0.
	respelled := asked && strings.Trim(name, "0123456789+- \t\r\v\f") != ""
	for line := range strings.Lines(string(text)) {
		f := strings.Split(strings.TrimSuffix(line, "\n"), ":") // 7 fields, or 10 on macOS
		if len(f) < 7 || !respelled && f[0] != name && f[2] != name {
			continue
		}
		ids, err := parseIDs(f[2:4])
		if err != nil {
			return nil, fmt.Errorf("look the user up: %w", err)
		}
		return &Account{Name: f[0], UID: ids[0], GID: ids[1], Home: cmp.Or(f[len(f)-2], "/"), Shell: cmp.Or(f[len(f)-1], "/bin/sh")}, nil
	}
	return nil, errUnknown
}

func (a *Account) findGroups() ([]uint32, error) {
	text, err := ask("id", "-G", "--", a.Name)
	numbers := strings.Fields(string(text))
	if errors.Is(err, exec.ErrNotFound) {
		text, err = os.ReadFile("/etc/group")
		for line := range strings.Lines(string(text)) {
			if f := strings.Split(strings.TrimSpace(line), ":"); len(f) == 4 && slices.Contains(strings.Split(f[3], ","), a.Name) {
				numbers = append(numbers, f[2])
			}
		}
	}
	if err != nil {
		return nil, err
	}
	groups, err := parseIDs(numbers)
	return set(a.GID, groups), err
}

// ask runs one of the system's programs. The caller's variables may be a CI job's, so it uses none.
func ask(program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, dir := range []string{"/usr/bin/", "/bin/", "/run/current-system/sw/bin/"} {
		if _, err := os.Stat(dir + program); err != nil {
			continue
		}
		cmd := exec.CommandContext(ctx, dir+program, args...)
		cmd.Env = []string{}
		output, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", program, cmp.Or(ctx.Err(), err))
		}
		return output, nil
	}
	return nil, exec.ErrNotFound
}

func parseIDs(numbers []string) (ids []uint32, err error) {
	for _, number := range numbers {
		id, err := strconv.ParseInt(number, 10, 33) // macOS gives nobody as -2
		if err != nil || uint32(id) == ^uint32(0) { // -1 would leave an ID as it is
			return nil, fmt.Errorf("%q is no ID", number)
		}
		ids = append(ids, uint32(id))
	}
	return ids, nil
}

func ownGroups() []uint32 {
	mine, _ := os.Getgroups() // it fails only for want of room, which it makes
	groups := make([]uint32, len(mine))
	for i, gid := range mine {
		groups[i] = uint32(gid)
	}
	return set(uint32(os.Getegid()), groups)
}

func set(primary uint32, others []uint32) []uint32 {
	groups := append([]uint32{primary}, others...)
	slices.Sort(groups)
	return slices.Compact(groups)
}
