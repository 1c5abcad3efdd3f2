package contain

import "os"

// openWorkDir returns no file: planPaths has put the directory into the request.
func openWorkDir() (*os.File, error) { return nil, nil } //nolint:nilnil // a nil file is left out of the request

// canJoinHostGroup reports whether a supervisor started earlier can serve.
func canJoinHostGroup() bool { return true }
