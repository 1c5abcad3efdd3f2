package place

import "github.com/contain/contain/internal/config"

// SamplingRemedy is what can be done about a limit on memory or processes that the kernel cannot enforce.
func SamplingRemedy() string {
	return "use " + config.Name("SampledLimits") + ", to have the workload watched and ended when it passes the limit"
}
