//go:build !amd64 && !arm64

package explain

// architectureCalls has the number of newfstatat on riscv64 and loong64. No other has the filter.
func architectureCalls() []call { return []call{on(79, operand{look, 0, 1}).unlessEmpty(3)} }
