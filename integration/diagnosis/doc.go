// Package diagnosis tests what contain says of a hang and of a workload's
// memory, and the limits that it holds by sampling.
package diagnosis
