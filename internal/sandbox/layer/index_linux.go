package layer

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // only its size is used
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxIndex = 256 << 20

// indexStamp returns a stamp of what a Git index has staged, or "" for any other file.
// Even "git status" rewrites the index, to bring the files' times in it up to date,
// and a shell's prompt runs that all the time. It must not count as a change.
func indexStamp(t *tree, name string) string {
	if !strings.HasSuffix(name, "/index") || !strings.Contains("/"+name, "/.git/") {
		return ""
	}
	return stagedIn(t, name)
}

// stagedIn is indexStamp for a file of any name.
func stagedIn(t *tree, name string) string {
	info := t.peek(name)
	if !isFile(info) || info.Size() > maxIndex {
		return ""
	}
	index, _ := read(t, name, info) // what cannot be read is no index
	return stampIndex(index)
}

// digestStamp is indexStamp for the result of a merge.
func digestStamp(c *Change) string {
	if c.inGit != "index" {
		return ""
	}
	return stampIndex(c.merged)
}

func stampIndex(index []byte) string {
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if digest := digestIndex(index, hashSize, nil); digest != nil {
			return "i" + hex.EncodeToString(digest)
		}
	}
	return ""
}

// hashSizeOf returns the size of the object names in an index, or 0 if it is malformed.
func hashSizeOf(index []byte) int {
	for _, size := range []int{sha1.Size, sha256.Size} {
		if digestIndex(index, size, nil) != nil {
			return size
		}
	}
	return 0
}

// An indexEntry is what an index says of a file.
type indexEntry struct {
	seen []byte // what stat(2) said, or nil if the file may have changed again in the same instant
	blob []byte
}

// matches reports whether a file is still the one from which the blob was made.
func (e indexEntry) matches(info fs.FileInfo) bool {
	if e.seen == nil || !isFile(info) {
		return false
	}
	field := func(i int) uint32 { return binary.BigEndian.Uint32(e.seen[4*i:]) }
	seconds, nanoseconds := stat(info).Ctim.Unix()
	return field(0) == uint32(seconds) && field(1) == uint32(nanoseconds) && field(5) == uint32(stat(info).Ino) && field(9) == uint32(info.Size()) //nolint:gosec // Git keeps 32 bits
}

// readTracked returns the index of the working tree in a directory of a workspace, by paths from the workspace.
func readTracked(workspace, dir string) map[string]indexEntry {
	read := func(path string) ([]byte, int64) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= maxIndex {
			content, _ := os.ReadFile(path) // then no original is known
			return content, info.ModTime().UnixNano()
		}
		return nil, 0
	}
	gitDir := join(workspace, dir) + "/.git"
	if pointer, _ := read(gitDir); pointer != nil {
		if gitDir = strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir:")); !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(workspace, dir, gitDir)
		}
	}
	tracked := map[string]indexEntry{}
	entries, _ := os.ReadDir(gitDir)
	for _, e := range slices.Backward(entries) { // the index overrules those that it shares
		if e.Name() != "index" && !strings.HasPrefix(e.Name(), "sharedindex.") {
			continue
		}
		index, written := read(gitDir + "/" + e.Name())
		if size := hashSizeOf(index); size > 0 {
			digestIndex(index, size, func(name []byte, e indexEntry) {
				if int64(binary.BigEndian.Uint32(e.seen))*1e9+int64(binary.BigEndian.Uint32(e.seen[4:])) >= written {
					e.seen = nil
				}
				tracked[join(dir, string(name))] = e
			})
		}
	}
	return tracked
}

// readNumber decodes one of Git's numbers of any length, and returns where it ends.
func readNumber(data []byte, at int) (n, end int) {
	for n = -1; at < len(data) && n < 1<<23; {
		n, at = (n+1)<<7|int(data[at]&0x7f), at+1
		if data[at-1] < 0x80 {
			break
		}
	}
	return n, at
}

// digestIndex sums up an index of gitformat-index(5), less its caches. It returns nil if that is malformed.
// It calls visit, unless that is nil, with each entry.
func digestIndex(index []byte, hashSize int, visit func(name []byte, e indexEntry)) []byte {
	const (
		headerSize = 12
		modeAt     = 24 // in an entry; before and after it is what stat(2) said
		hashAt     = 40
		extended   = 0x40 // in the first byte of the flags: there are two more
	)
	if len(index) < headerSize+hashSize || string(index[:7]) != "DIRC\x00\x00\x00" || index[7] < 2 || index[7] > 4 {
		return nil
	}
	sum, rest := sha256.New(), index[headerSize:len(index)-hashSize]
	var name []byte
	for range binary.BigEndian.Uint32(index[8:]) {
		at := hashAt + hashSize + 2
		if len(rest) <= at {
			return nil
		}
		if rest[at-2]&extended != 0 {
			at += 2
		}
		drop := len(name)
		if index[7] == 4 { // a number says how much of the last name to drop
			drop, at = readNumber(rest, at)
		}
		length := bytes.IndexByte(rest[min(at, len(rest)):], 0)
		end := at + length + 1
		if index[7] < 4 {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(rest) {
			return nil
		}
		if visit != nil {
			name = append(name[:max(len(name)-drop, 0)], rest[at:at+length]...)
			visit(name, indexEntry{seen: rest[:hashAt], blob: rest[hashAt : hashAt+hashSize]})
		}
		sum.Write(rest[modeAt : modeAt+4])
		sum.Write(rest[hashAt:end])
		rest = rest[end:]
	}
	for len(rest) > 0 {
		if len(rest) < 8 || uint64(binary.BigEndian.Uint32(rest[4:])) > uint64(len(rest)-8) {
			return nil
		}
		end := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		if optional := 'A' <= rest[0] && rest[0] <= 'Z'; !optional {
			sum.Write(rest[:end])
		}
		rest = rest[end:]
	}
	return sum.Sum(nil)
}
