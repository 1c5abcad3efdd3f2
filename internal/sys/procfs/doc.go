// Package procfs reads what Linux's /proc says about processes.
package procfs
