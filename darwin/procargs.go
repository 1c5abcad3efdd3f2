package darwin

import (
	"encoding/binary"
	"strings"
)

// parseEnviron reads what kern.procargs2 returns: the number of arguments, the
// executable's path, padding, the arguments and the environment. It makes no
// system call, so that it is tested everywhere.
func parseEnviron(area []byte) (env []string) {
	const countSize = 4
	if len(area) < countSize {
		return nil
	}
	_, rest, _ := strings.Cut(string(area[countSize:]), "\x00")
	arguments := binary.NativeEndian.Uint32(area)
	for text := range strings.SplitSeq(strings.TrimLeft(rest, "\x00"), "\x00") {
		if arguments > 0 {
			arguments--
		} else if strings.Contains(text, "=") { // a program that has set its title leaves gaps
			env = append(env, text)
		}
	}
	return env
}
