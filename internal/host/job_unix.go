//go:build unix

package host

import (
	"os"

	"github.com/contain/contain/internal/sys/descriptor"
)

// passInherited sends the descriptors that a wrapper inherited with the command,
// under their own numbers, as a supervisor in a job has none of them.
func (p *plan) passInherited() error {
	const first = 3
	files := append([]*os.File{}, p.Start.Files...)
	for _, fd := range descriptor.Inherited() {
		if fd < first+len(p.Start.Files) {
			continue
		}
		file, err := descriptor.Copy(fd, "inherited")
		if err != nil {
			return err
		}
		files = append(files, make([]*os.File, max(0, fd-first+1-len(files)))...)
		files[fd-first], p.inherited = file, append(p.inherited, file)
	}
	p.Start.Files = files
	return nil
}
