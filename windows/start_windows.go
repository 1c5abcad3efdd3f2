package windows

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	sys "golang.org/x/sys/windows"
)

// procThreadAttributeJobList is PROC_THREAD_ATTRIBUTE_JOB_LIST.
const procThreadAttributeJobList = 0x2000d

// Start creates a process in the job. Its arguments mean what those of
// [syscall.StartProcess] do, except that a relative path starts from the caller's
// directory, not attr.Dir, and that attr.Sys.ParentProcess is not supported.
// The process inherits no handle but those that attr names.
//
// Windows runs a .bat or .cmd file through cmd.exe, which reads a command line
// by rules of its own. Unless attr.Sys.CmdLine is set, Start quotes for those
// rules, so that no argument can become a command or expand a variable. An
// argument with a quotation mark, a percent sign or a line break is an error.
//
// If the system refuses to run the program, the error is an [*os.PathError].
func (j Job) Start(path string, args []string, attr *syscall.ProcAttr) (*Process, error) {
	options := cmp.Or(attr.Sys, &syscall.SysProcAttr{})
	refuse := func(err error) error { return &os.PathError{Op: "fork/exec", Path: path, Err: err} }
	if options.ParentProcess != 0 || len(attr.Files) != 3 {
		return nil, refuse(syscall.EWINDOWS)
	}
	// This also drops trailing dots and spaces, behind which a .bat could hide.
	program, err := syscall.FullPath(path)
	if err != nil {
		return nil, refuse(err)
	}
	line := options.CmdLine
	switch {
	case line != "":
	case isBatch(program):
		if _, err := os.Stat(program); err != nil { // or cmd.exe would start, and complain
			return nil, refuse(errors.Unwrap(err))
		}
		if program, line, err = batchCommand(program, args[min(1, len(args)):]); err != nil {
			return nil, err
		}
	default:
		line = commandLine(args)
	}

	startup, release, err := j.startupInfo(attr.Files, options)
	defer release()
	if err != nil {
		return nil, err
	}
	created, err := createProcess(program, line, attr, options, startup)
	if err != nil {
		return nil, refuse(err)
	}
	_ = syscall.CloseHandle(created.Thread)
	return &Process{PID: int(created.ProcessId), handle: sys.Handle(created.Process)}, nil
}

// A startup is what a new process is born with.
type startup struct {
	sys.StartupInfoEx
	inherits bool
}

// startupInfo lists the job and the handles. Call release whether or not it fails.
func (j Job) startupInfo(files []uintptr, options *syscall.SysProcAttr) (s *startup, release func(), err error) {
	list, err := sys.NewProcThreadAttributeList(2)
	if err != nil {
		return nil, func() {}, os.NewSyscallError("InitializeProcThreadAttributeList", err)
	}
	var copies []sys.Handle
	release = func() {
		list.Delete()
		for _, handle := range copies {
			_ = sys.CloseHandle(handle)
		}
	}
	s = &startup{}
	s.Cb, s.Flags, s.ProcThreadAttributeList = uint32(unsafe.Sizeof(s.StartupInfoEx)), sys.STARTF_USESTDHANDLES, list.List()
	if options.HideWindow {
		s.Flags, s.ShowWindow = s.Flags|sys.STARTF_USESHOWWINDOW, sys.SW_HIDE
	}
	self := sys.CurrentProcess()
	for i, standard := range []*sys.Handle{&s.StdInput, &s.StdOutput, &s.StdErr} {
		if handle := sys.Handle(files[i]); handle != 0 && handle != sys.InvalidHandle {
			if err := sys.DuplicateHandle(self, handle, self, standard, 0, true, sys.DUPLICATE_SAME_ACCESS); err != nil {
				return nil, release, os.NewSyscallError("DuplicateHandle", err)
			}
			copies = append(copies, *standard)
		}
	}
	inherited := slices.Clone(copies)
	for _, handle := range options.AdditionalInheritedHandles {
		if handle != 0 { // which would void the whole list
			inherited = append(inherited, sys.Handle(handle))
		}
	}

	err = list.Update(procThreadAttributeJobList, unsafe.Pointer(&j), unsafe.Sizeof(j))
	if s.inherits = len(inherited) > 0 && !options.NoInheritHandles; s.inherits && err == nil {
		size := uintptr(len(inherited)) * unsafe.Sizeof(inherited[0])
		err = list.Update(sys.PROC_THREAD_ATTRIBUTE_HANDLE_LIST, unsafe.Pointer(&inherited[0]), size)
	}
	return s, release, os.NewSyscallError("UpdateProcThreadAttribute", err)
}

func createProcess(program, line string, attr *syscall.ProcAttr, options *syscall.SysProcAttr, s *startup) (*syscall.ProcessInformation, error) {
	var text [3]*uint16
	for i, value := range []string{program, line, attr.Dir} {
		if value != "" {
			var err error
			if text[i], err = syscall.UTF16PtrFromString(value); err != nil {
				return nil, err
			}
		}
	}
	env, err := environmentBlock(attr.Env)
	if err != nil {
		return nil, err
	}
	flags := options.CreationFlags | sys.CREATE_UNICODE_ENVIRONMENT | sys.EXTENDED_STARTUPINFO_PRESENT
	info := (*syscall.StartupInfo)(unsafe.Pointer(&s.StartupInfoEx))
	created := &syscall.ProcessInformation{}
	if options.Token != 0 {
		return created, syscall.CreateProcessAsUser(options.Token, text[0], text[1],
			options.ProcessAttributes, options.ThreadAttributes, s.inherits, flags, &env[0], text[2], info, created)
	}
	return created, syscall.CreateProcess(text[0], text[1],
		options.ProcessAttributes, options.ThreadAttributes, s.inherits, flags, &env[0], text[2], info, created)
}

func commandLine(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = syscall.EscapeArg(arg)
	}
	return strings.Join(quoted, " ")
}

// environmentBlock sorts by name, blind to case, as Windows requires.
func environmentBlock(env []string) (block []uint16, err error) {
	name := func(entry string) string {
		name, _, _ := strings.Cut(entry, "=")
		return strings.ToUpper(name)
	}
	for _, entry := range slices.SortedStableFunc(slices.Values(env), func(a, b string) int { return cmp.Compare(name(a), name(b)) }) {
		encoded, err := syscall.UTF16FromString(entry)
		if err != nil {
			return nil, err
		}
		if entry != "" { // which would end the block
			block = append(block, encoded...)
		}
	}
	return append(block, 0, 0), nil
}
