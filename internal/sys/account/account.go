// Package account looks users up, and acts on files with their permissions.
package account

import (
	"os"
	"slices"
	"strings"
)

// An Account is a user of the machine.
type Account struct {
	Name, Home, Shell string
	UID, GID          uint32
	Groups            []uint32 // sorted, with GID among them
}

// places are the variables that say where the caller's own files and services are.
var places = []string{"MAIL", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}

// own are the variables that say who the user is.
var own = []string{"HOME", "USER", "LOGNAME", "SHELL"}

// Sets reports whether [Account.Environ] sets that variable. A nil Account sets none.
func (a *Account) Sets(name string) bool { return a != nil && slices.Contains(own, name) }

// Environ returns a copy of env that describes this user in place of the caller.
func (a *Account) Environ(env []string) []string {
	stale := slices.Clone(own)
	if int(a.UID) != os.Geteuid() {
		stale = append(stale, places...)
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(stale, name)
	})
	return append(env, "HOME="+a.Home, "USER="+a.Name, "LOGNAME="+a.Name, "SHELL="+a.Shell)
}
