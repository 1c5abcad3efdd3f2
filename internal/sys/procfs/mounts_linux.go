package procfs

import (
	"strconv"
	"strings"
)

// A Mount shows the directory Root of a file system at the path Point.
type Mount struct {
	Root, Point string
	Type        string // of the file system
	Options     string // its own, with commas between
}

// Mounts lists the caller's mounts. A later one covers an earlier one.
func Mounts() ([]Mount, error) {
	table, err := ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return parseMounts(string(table)), nil
}

func parseMounts(table string) []Mount {
	var mounts []Mount
	for line := range strings.Lines(table) {
		head, filesystem, _ := strings.Cut(line, " - ")
		fstype, _, _ := strings.Cut(filesystem, " ")
		options := strings.TrimSuffix(filesystem[strings.LastIndexByte(filesystem, ' ')+1:], "\n")
		if fields := strings.Split(head, " "); len(fields) > 4 {
			mounts = append(mounts, Mount{Root: unescape(fields[3]), Point: unescape(fields[4]), Type: fstype, Options: options})
		}
	}
	return mounts
}

// unescape undoes the \ooo with which mountinfo writes white space and backslashes.
func unescape(field string) string {
	var plain []byte
	for i := 0; i < len(field); i++ {
		if field[i] == '\\' && i+4 <= len(field) {
			if c, err := strconv.ParseUint(field[i+1:i+4], 8, 8); err == nil {
				plain = append(plain, byte(c))
				i += 3
				continue
			}
		}
		plain = append(plain, field[i])
	}
	return string(plain)
}
