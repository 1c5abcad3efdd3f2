//go:build !linux

package doctor

import "github.com/contain/contain/report"

// What these systems lack, no setting gives.

func backendRemedy(report.Backend) string { return "" }

func controllerRemedy(string) string { return "" }

func namespaceRemedy() string { return "" }
