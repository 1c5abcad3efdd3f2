package isolate

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// mountProc mounts a /proc in which the workload can write only to its own
// processes' files, as it does to name a thread.
func mountProc(s *wire.Sandbox, at string) error {
	var stat unix.Stat_t
	owner := os.Geteuid() == 0 || unix.Stat("/proc/sys", &stat) != nil || int(stat.Uid) == os.Geteuid()
	if owner && !s.NetworkNamespace { // each process's directory has the machine's network files
		return mountNew("proc", at, inert|unix.MS_RDONLY, "")
	}
	if err := mountNew("proc", at, inert, ""); err != nil {
		return err
	}
	s.Grants = append(s.Grants, wire.Grant{Path: "/proc", Access: unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE})
	if !owner {
		return nil
	}
	// Root needs no capability to write the machine's files there, or to change their modes.
	entries, err := os.ReadDir(at)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); entry.Type()&os.ModeSymlink == 0 && (name[0] < '0' || name[0] > '9') {
			if err := unix.Mount(at+"/"+name, at+"/"+name, "", unix.MS_BIND, ""); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, at, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, at, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
}

// mountSys covers the machine's /sys with one that has the sandbox's own network interfaces.
func mountSys(s *wire.Sandbox, at string) error {
	if unix.Mount("sysfs", at, "sysfs", inert|unix.MS_RDONLY, "") != nil { // as in a container, which masks parts of it
		if unix.Access(at+"/class/net", unix.F_OK) != nil {
			return nil //nolint:nilerr // it lists none
		}
		return unix.Mount("tmpfs", at+"/class/net", "tmpfs", inert|unix.MS_RDONLY, "mode=755")
	}
	s.Grants = append(s.Grants, wire.Grant{Path: "/sys", Access: unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR})
	// Runtimes size themselves by their cgroup's limits.
	if err := bind(wire.Mount{Kind: wire.ReadOnly, Source: "/sys/fs/cgroup"}, at+"/fs/cgroup"); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

// AdoptSSHConfig shows the user's own copies of the files that ssh includes. In a
// user namespace root's belong to nobody, and ssh refuses to run.
func AdoptSSHConfig() error {
	const dir = "/etc/ssh/ssh_config.d"
	entries, _ := os.ReadDir(dir) // most machines have none
	files := map[string][]byte{}
	for _, entry := range entries {
		path := dir + "/" + entry.Name()
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			if content, err := os.ReadFile(path); err == nil {
				files[path] = content
			}
		}
	}
	if len(files) == 0 || os.Geteuid() == 0 {
		return nil
	}
	err := unix.Mount("tmpfs", dir, "tmpfs", inert, "mode=755")
	if err != nil {
		return fmt.Errorf("cannot mount %s: %w", dir, err)
	}
	for path, content := range files {
		err = errors.Join(err, os.WriteFile(path, content, 0o444))
	}
	return errors.Join(err, unix.MountSetattr(unix.AT_FDCWD, dir, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}
