package windows

import (
	"errors"
	"fmt"
	"os"
	"strings"

	sys "golang.org/x/sys/windows"
)

// isBatch reports whether CreateProcess would give path to cmd.exe.
func isBatch(path string) bool {
	path = strings.ToLower(strings.TrimRight(path, ". "))
	return strings.HasSuffix(path, ".bat") || strings.HasSuffix(path, ".cmd")
}

// batchCommand returns the interpreter and the command line that run script with args.
func batchCommand(script string, args []string) (interpreter, line string, err error) {
	// %ComSpec% could name a shell with other rules.
	dir, err := sys.GetSystemDirectory()
	if err != nil {
		return "", "", os.NewSyscallError("GetSystemDirectory", err)
	}
	if strings.Contains(script, `"`) {
		return "", "", errors.New("the path of a batch file cannot hold a quotation mark")
	}
	words := []string{quoteForBatch(script)}
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n") {
			return "", "", fmt.Errorf("argument %d has a line break, which cannot be passed to a batch file", i+1)
		}
		if !isPlain(arg) {
			arg = quoteForBatch(arg)
		}
		words = append(words, arg)
	}
	// No AutoRun, no expansion of !NAME!, and the outer quotes alone are removed.
	return dir + `\cmd.exe`, `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

// isPlain reports whether cmd.exe takes arg as one word, and as it is.
func isPlain(arg string) bool {
	const plain = `abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_+./\:@`
	return arg != "" && strings.Trim(arg, plain) == ""
}

// quoteForBatch keeps every character of arg inside quotes, as cmd.exe counts
// them, in a form that a program to which the script passes %* reads back as arg.
func quoteForBatch(arg string) string {
	var b strings.Builder
	b.WriteByte('"')
	backslashes := 0
	for _, c := range []byte(arg) {
		switch c {
		case '"': // to cmd.exe, \" would end the quotes
			b.WriteString(strings.Repeat(`\`, backslashes) + `""`)
		case '%': // quotes do not stop %NAME%, but an empty expansion after each sign does
			b.WriteString(`%%cd:~,%`)
		default:
			b.WriteByte(c)
		}
		if backslashes++; c != '\\' {
			backslashes = 0
		}
	}
	return b.String() + strings.Repeat(`\`, backslashes) + `"`
}
