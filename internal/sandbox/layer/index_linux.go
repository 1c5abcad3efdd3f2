package layer

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // only its size is used
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"
)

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
	const maxSize = 256 << 20
	info := t.peek(name)
	if !isFile(info) || info.Size() > maxSize {
		return ""
	}
	index, _ := read(t, name, info) // what cannot be read is no index
	for _, hashSize := range []int{sha1.Size, sha256.Size} {
		if digest := digestIndex(index, hashSize); digest != nil {
			return "i" + hex.EncodeToString(digest)
		}
	}
	return ""
}

// digestIndex sums up an index of gitformat-index(5), less its caches. It returns nil if that is malformed.
func digestIndex(index []byte, hashSize int) []byte {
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
	for range binary.BigEndian.Uint32(index[8:]) {
		at := hashAt + hashSize + 2
		if len(rest) <= at {
			return nil
		}
		if rest[at-2]&extended != 0 {
			at += 2
		}
		if index[7] == 4 { // a number of any length says how much of the last name to drop
			for at < len(rest) && rest[at] >= 0x80 {
				at++
			}
			at++
		}
		length := bytes.IndexByte(rest[min(at, len(rest)):], 0)
		end := at + length + 1
		if index[7] < 4 {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(rest) {
			return nil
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
