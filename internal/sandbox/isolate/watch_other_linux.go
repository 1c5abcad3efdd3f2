//go:build !(amd64 || arm64 || riscv64 || loong64)

package isolate

import "github.com/contain/contain/internal/wire"

// showCalls has nothing to do: the host refuses to watch where there is no filter.
func showCalls(*wire.Watched) error { return nil }

func awaitRenames(*wire.Sandbox) {}

func showRenames() error { return nil }
