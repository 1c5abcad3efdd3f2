package windows

import (
	"errors"
	"fmt"
	"os"
	"strings"

	sys "golang.org/x/sys/windows"
)

// unquotable is what quotes do not hide from cmd.exe. There are tricks for the
// first two, but interpreters and C runtimes disagree on what they mean.
const unquotable = "\"%\r\n"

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
	if strings.ContainsAny(script, unquotable) {
		return "", "", errors.New("the path of a batch file cannot hold a percent sign")
	}
	words := []string{quoteForBatch(script)}
	for i, arg := range args {
		if at := strings.IndexAny(arg, unquotable); at >= 0 {
			return "", "", fmt.Errorf("argument %d holds %q, which cannot be passed safely to a batch file", i+1, arg[at])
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

// quoteForBatch doubles final backslashes, so that a program to which the script
// passes %* does not take the closing quote for a literal one.
func quoteForBatch(arg string) string {
	return `"` + arg + arg[len(strings.TrimRight(arg, `\`)):] + `"`
}
