// Package job is the back end of Windows: a Job Object.
package job
