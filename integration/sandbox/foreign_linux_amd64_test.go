package sandbox_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os/exec"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestA32BitProgramIsExplained(t *testing.T) {
	const base, headers = 0x8048000, 52 + 32
	exit := []byte{0xb8, 1, 0, 0, 0, 0x31, 0xdb, 0xcd, 0x80} // exit(0)
	var program bytes.Buffer
	for _, part := range []any{
		elf.Header32{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 1, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_386), Version: 1,
			Entry: base + headers, Phoff: 52, Ehsize: 52, Phentsize: 32, Phnum: 1,
		},
		elf.Prog32{Type: uint32(elf.PT_LOAD), Vaddr: base, Filesz: headers + 9, Memsz: headers + 9, Flags: uint32(elf.PF_R | elf.PF_X), Align: 0x1000},
		exit,
	} {
		testbed.Check(t, binary.Write(&program, binary.LittleEndian, part))
	}
	p := newProject(t, caller{}, "")
	if exec.Command(writeFile(t, p.dir+"/old", program.String())).Run() != nil {
		testbed.SkipFor(t, testbed.VM, "needs a kernel that runs 32-bit programs")
	}
	p.confined("--sandbox", "./old", 159, "as a 32-bit program does")
}
