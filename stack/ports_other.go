//go:build !linux

package stack

import "github.com/contain/contain/report"

// Only Linux shows whose a socket is.

func listening(int) []string { return nil }

func holderOf(_, _ int) (holder report.Process, held bool) { return holder, false }
