// Package manager connects to the systemd manager that serves this user. It is for Linux.
package manager
