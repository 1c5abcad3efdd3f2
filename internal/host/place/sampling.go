package place

// SamplingRemedy is what can be done about a limit on memory or processes that the kernel cannot enforce.
const SamplingRemedy = "pass --sampled-limits, to have the workload watched and ended when it passes the limit"
