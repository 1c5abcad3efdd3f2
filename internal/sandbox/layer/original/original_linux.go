package original

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// MaxSize is the size of the largest text that is kept.
const MaxSize = 4 << 20

const headerSize = 8 // a checksum, since copies are not flushed, and the mode

// Stamp returns a text that changes whenever a file does.
func Stamp(s *unix.Stat_t) string {
	return strconv.FormatUint(s.Ino, 10) + "@" + strconv.FormatInt(s.Ctim.Nano(), 10)
}

// A Store holds copies of files, each under a key. One Store adds only so many, which bounds the time that it takes.
type Store struct {
	dir          string
	files, bytes int64 // that it may yet add
}

// Open returns the store of the layer in dir.
func Open(dir string) *Store { return &Store{dir: dir + "/originals/", files: 2000, bytes: 64 << 20} }

// Has reports whether there is a copy.
func (s *Store) Has(key string) bool { return unix.Access(s.dir+key, unix.F_OK) == nil }

// Put keeps a copy. A failure only means that a merge will not be possible.
func (s *Store) Put(key string, mode uint32, content []byte) {
	data := append(binary.BigEndian.AppendUint32(make([]byte, 4, headerSize+len(content)), mode), content...)
	binary.BigEndian.PutUint32(data, crc32.ChecksumIEEE(data[4:]))
	_ = os.Mkdir(s.dir, 0o700)
	if os.WriteFile(s.dir+key, data, 0o600) != nil {
		os.Remove(s.dir + key)
	}
}

// Get returns a copy, if it is there and whole.
func (s *Store) Get(key string) (content []byte, mode uint32, ok bool) {
	data, _ := os.ReadFile(s.dir + key)
	if len(data) < headerSize || binary.BigEndian.Uint32(data) != crc32.ChecksumIEEE(data[4:]) {
		return nil, 0, false
	}
	return data[headerSize:], binary.BigEndian.Uint32(data[4:]), true
}

// Add copies a text file in an open directory, under its stamp. seen is what stat(2) said of it.
func (s *Store) Add(dir int, name string, seen *unix.Stat_t) {
	key := Stamp(seen)
	if seen.Mode&unix.S_IFMT != unix.S_IFREG || seen.Size > min(MaxSize, s.bytes) || s.files == 0 || s.Has(key) {
		return
	}
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	s.files--
	head := make([]byte, min(seen.Size, 8000)) // as much as Git looks at
	if _, err := file.ReadAt(head, 0); err != nil || bytes.IndexByte(head, 0) >= 0 {
		return
	}
	content := make([]byte, seen.Size)
	var now unix.Stat_t
	if _, err := io.ReadFull(file, content); err == nil && unix.Fstat(fd, &now) == nil && Stamp(&now) == key {
		s.bytes -= seen.Size
		s.Put(key, seen.Mode, content)
	}
}

// Prune removes the copies that are not wanted.
func (s *Store) Prune(wanted map[string]bool) {
	entries, _ := os.ReadDir(s.dir)
	for _, e := range entries {
		if !wanted[e.Name()] {
			os.Remove(s.dir + e.Name())
		}
	}
}

// Save copies the files of a workspace that the layer in dir has changed, before they are edited outside.
func Save(dir, workspace string) {
	Open(dir).addHidden(unix.AT_FDCWD, dir+"/upper", unix.AT_FDCWD, workspace, 0)
}

func (s *Store) addHidden(upperAt int, upperName string, lowerAt int, lowerName string, depth int) {
	const (
		flags    = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
		maxDepth = 20 // each level takes two descriptors
	)
	lower, err := unix.Openat(lowerAt, lowerName, flags, 0)
	if err != nil {
		return
	}
	defer unix.Close(lower)
	upper, err := unix.Openat(upperAt, upperName, flags, 0)
	if err != nil {
		return
	}
	file := os.NewFile(uintptr(upper), upperName)
	defer file.Close()
	names, _ := file.Readdirnames(-1)
	for _, name := range names {
		var before, after unix.Stat_t
		switch {
		case name == ".git", name == "node_modules": // which would use up the allowance
		case unix.Fstatat(lower, name, &before, unix.AT_SYMLINK_NOFOLLOW) != nil, unix.Fstatat(upper, name, &after, unix.AT_SYMLINK_NOFOLLOW) != nil:
		case after.Mode&unix.S_IFMT == unix.S_IFDIR && depth < maxDepth:
			s.addHidden(upper, name, lower, name, depth+1)
		case after.Mode&unix.S_IFMT == unix.S_IFREG && before.Ctim.Nano() <= after.Ctim.Nano():
			s.Add(lower, name, &before)
		}
	}
}
