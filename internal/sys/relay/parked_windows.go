package relay

import "os"

// Parked keeps a stream open that another process is reading.
type Parked struct{ file *os.File }

// Park takes file over.
func Park(file *os.File) *Parked { return &Parked{file} }

// Take returns the stream the first time, and after that nil.
func (p *Parked) Take() (file *os.File) {
	file, p.file = p.file, nil
	return file
}
