// Package jobs tests workloads that other commands run inside, the set-up of CI runners, and services.
package jobs
