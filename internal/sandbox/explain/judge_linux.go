package explain

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// deny counts a refusal. flag is the remedy and its value, if there is one.
func (w *watcher) deny(kind report.Access, target string, flag ...string) {
	d := report.Denial{Kind: kind, Target: target, Count: 1}
	if len(flag) > 0 && !strings.ContainsFunc(flag[1], func(r rune) bool { return !strconv.IsPrint(r) || r == utf8.RuneError }) {
		d.Remedy = new(flag[0] + " " + protect.Quote(flag[1]))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for list := range w.lists.All() {
		merge(list, d)
	}
}

// merge adds a refusal to a list. A program often looks at a file before it uses it, and that is one refusal.
func merge(list *wire.Findings, d report.Denial) {
	if i := slices.IndexFunc(list.Denied, func(e report.Denial) bool { return e.Target == d.Target }); i >= 0 {
		if earlier := &list.Denied[i]; earlier.Kind == report.AccessRead && d.Kind != report.AccessRead {
			earlier.Kind, earlier.Remedy = d.Kind, d.Remedy
		} else if d.Kind == report.AccessRead {
			d.Kind = earlier.Kind
		}
	}
	list.Deny(d)
}

// makesItsOwn reports whether the process can write name in its private /tmp. If so it
// did not want the machine's file of that name, and an earlier look for it is forgotten.
func (w *watcher) makesItsOwn(p process, name string) bool {
	if _, writable := p.sees(path.Dir(name)); !writable && name != "/tmp" {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for list := range w.lists.All() {
		list.Denied = slices.DeleteFunc(list.Denied, func(d report.Denial) bool { return d.Target == name })
	}
	return true
}

// leadsToRefusal reports whether something inside dir has been refused.
func (w *watcher) leadsToRefusal(dir string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for list := range w.lists.All() {
		if slices.ContainsFunc(list.Denied, func(d report.Denial) bool { return d.Target != dir && glob.Beneath(d.Target, dir) }) {
			return true
		}
	}
	return false
}

// within returns the length of the longest of dirs in which name lies, or 0.
func within(name string, dirs ...string) (longest int) {
	for _, dir := range dirs {
		if glob.Beneath(name, dir) {
			longest = max(longest, len(dir))
		}
	}
	return longest
}

// locate returns the file that name leads to outside, or "".
func locate(name string) string {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		unix.Close(fd)
		return path.Clean(name)
	} else if errors.Is(err, unix.ENOENT) {
		return ""
	}
	if fd, err = unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return ""
	}
	defer unix.Close(fd)
	target, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	if !path.IsAbs(target) {
		return ""
	}
	return target
}

// sees reports whether name leads anywhere in the process's own file system, and whether that can be written.
func (p process) sees(name string) (found, writable bool) {
	root, err := unix.Open(p.file("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return true, true // it has gone, and was refused nothing
	}
	defer unix.Close(root)
	fd, err := unix.Openat2(root, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		found = !errors.Is(err, unix.ENOENT)
		return found, found
	}
	defer unix.Close(fd)
	var system unix.Statfs_t
	return true, unix.Fstatfs(fd, &system) != nil || system.Flags&unix.ST_RDONLY == 0
}

// own reports whether name is in a place where the sandbox has files of its own.
func (w *watcher) own(name string) bool {
	return within(name, "/proc", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr") > 0 ||
		w.Namespaces && within(name, "/dev/shm", "/dev/pts", "/dev/ptmx", "/dev/console") > 0
}

func (w *watcher) private(name string) bool {
	own := within(name, w.Private...)
	if w.PrivateTmp {
		own = max(own, within(name, "/tmp"))
	}
	return own > 0 && max(within(name, w.Readable...), within(name, w.Writable...)) <= own
}

func (w *watcher) judge(p process, name string, i intent) {
	if w.own(name) {
		w.judgeDescriptor(p, name)
		return
	}
	// Most calls read a compiler's or an interpreter's own files, where only a program is likely to be a link that leads out.
	if (i == look || i == read) && w.plainSystem && glob.Beneath(name, "/usr") && !strings.Contains(name, "bin/") && !strings.Contains(name, "/..") {
		return
	}
	target := locate(name)
	switch {
	case w.own(target):
	case i == makeNew && w.private(target) && w.makesItsOwn(p, target):
	case i == look || i == read || i == run || i == makeNew && target != "":
		if target != "" && w.judgeRead(p, name, target, i) && i == run {
			w.judgeInterpreter(p, target)
		}
	case target != "" && (i == write || i == create):
		w.judgeWrite(p, target, target)
	case target != "" || i != write && i != remove:
		dir, base := path.Split(strings.TrimRight(name, "/"))
		if dir = locate(dir); dir != "" && !w.own(dir) {
			w.judgeWrite(p, path.Join(dir, base), dir)
		}
	}
}

// judgeRead reports whether name, which leads to target outside, can be read.
func (w *watcher) judgeRead(p process, name, target string, i intent) bool {
	kind, flag := report.AccessRead, "--read"
	if i == run {
		kind = report.AccessExecute
	}
	if i == makeNew { // mkdir -p, on its way to a directory that it will write
		kind, flag = report.AccessWrite, "--write"
	}
	onlyLooks := i == look || i == makeNew
	opened := within(target, w.Readable...)+within(target, w.Writable...) > 0 && !w.private(target)
	switch {
	case within(target, w.Hidden...) > 0:
		if found, _ := p.sees(name); !onlyLooks || !found {
			w.deny(kind, target)
		}
		return false
	case opened && target == path.Clean(name), !w.Namespaces && (opened || onlyLooks):
		return true
	case w.Namespaces:
		// It may be a directory on the way to an opened path, or the sandbox's own; or a link may be missing.
		if found, _ := p.sees(name); found {
			return opened
		}
	}
	if onlyLooks && w.leadsToRefusal(target) { // it looks for the nearest parent, whose flag would be wider
		return false
	}
	if unix.Access(target, unix.R_OK) == nil || onlyLooks {
		if name = path.Clean(name); locate(name) != target {
			name = target
		}
		w.deny(kind, name, w.remedy(flag, name)...)
	}
	return false
}

// judgeWrite judges a change to name that takes writing needed, which is name or its directory.
func (w *watcher) judgeWrite(p process, name, needed string) {
	frozen := within(name, w.Frozen...)
	switch {
	case within(name, w.Hidden...) > 0, frozen > 0 && frozen >= within(name, w.Writable...):
		w.deny(report.AccessWrite, name)
		return
	case w.private(needed):
		if w.makesItsOwn(p, name) {
			return
		}
	case within(needed, w.Writable...) > 0:
		return
	}
	if unix.Access(needed, unix.W_OK) == nil { // otherwise no flag would help
		w.deny(report.AccessWrite, name, w.remedy("--write", needed)...)
	}
}

// remedy suggests nothing that would open the whole machine, the home directory or a credential, or that the sandbox would refuse.
func (w *watcher) remedy(flag, name string) []string {
	if glob.Beneath(w.Home, name) || name == "/" || protect.IsCredential(w.Home, name) || protect.IsCredential(locate(w.Home), locate(name)) || flag == "--write" && glob.Beneath(name, "/sys") {
		return nil
	}
	return []string{flag, name}
}

// judgeInterpreter judges the program of a script's #! line, which the kernel opens with no call.
func (w *watcher) judgeInterpreter(p process, script string) {
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return
	}
	file, err := os.OpenFile(script, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := file.Read(head)
	if line, ok := bytes.CutPrefix(head[:n], []byte("#!")); ok {
		if words := strings.Fields(string(line)); len(words) > 0 && path.IsAbs(words[0]) {
			if target := locate(words[0]); target != "" {
				w.judgeRead(p, words[0], target, run)
			}
		}
	}
}

func (w *watcher) judgeDescriptor(p process, name string) {
	dir, number := path.Split(name)
	if fd, err := strconv.Atoi(number); err == nil && (dir == "/dev/fd/" || dir == "/proc/self/fd/") && slices.Contains(w.Withheld, fd) {
		if _, err := os.Lstat(p.file("fd/" + number)); err != nil {
			w.deny(report.AccessRead, name, "--keep-fd", number)
		}
	}
}

func (w *watcher) judgeAddress(p process, address []byte) {
	if len(address) < 4 {
		return
	}
	var ip netip.Addr
	switch family := binary.NativeEndian.Uint16(address); {
	case family == unix.AF_UNIX:
		name, _, _ := bytes.Cut(address[2:], []byte{0})
		w.judgeSocket(p, p.absolute(unix.AT_FDCWD, string(name)))
		return
	case family == unix.AF_INET && len(address) >= 8:
		ip = netip.AddrFrom4([4]byte(address[4:]))
	case family == unix.AF_INET6 && len(address) >= 24:
		ip = netip.AddrFrom16([16]byte(address[8:])).Unmap()
	default:
		return
	}
	const dns = 53
	switch target := netip.AddrPortFrom(ip, binary.BigEndian.Uint16(address[2:])); {
	case !w.NoInternet || target.Port() == 0:
	case target.Port() == dns: // the name is in a packet that is never sent
		w.deny(report.AccessConnect, target.String())
	case !ip.IsLoopback() && !ip.IsUnspecified():
		w.deny(report.AccessConnect, target.String(), "--network", "host")
	}
}

func (w *watcher) judgeSocket(p process, name string) {
	target := locate(name)
	if found, _ := p.sees(name); target == "" || found && w.private(target) {
		return
	}
	switch {
	case within(target, w.Hidden...) > 0:
		w.deny(report.AccessConnect, target)
	case within(target, w.Writable...) == 0 && !w.UnixSocketsWaived:
		w.deny(report.AccessConnect, target, "--write", target)
	case within(target, w.Writable...)+within(target, w.Readable...) == 0:
		w.deny(report.AccessConnect, target, "--read", target)
	}
}
