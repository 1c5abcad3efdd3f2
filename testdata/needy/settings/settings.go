// Package settings imports so little that it is initialised before the supervisor takes over.
package settings

import "os"

func init() {
	if os.Getenv("DATABASE_URL") == "" {
		panic("DATABASE_URL is not set")
	}
}
