package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/contain/contain/named"
)

const allowHelp = `
Each HOST is written as for --allow-host. With none, it lists the hosts that are
allowed. A restart goes back to those that the sandbox was started with.

Example:
  contain allow agent packages.example.com db.example.com:5432
`

const revokeHelp = `
Open connections to them are reset. A HOST with no port stands for all of its ports.
A restart goes back to the hosts that the sandbox was started with.

Example:
  contain revoke agent packages.example.com
`

func allowCommand() command {
	return command{
		name:    "allow",
		args:    "NAME [HOST[:PORT]...]",
		summary: "Let a running sandbox connect to more hosts",
		help:    allowHelp,
		define:  func(*pflag.FlagSet) action { return allow },
	}
}

func allow(args []string) (status, error) {
	if len(args) == 0 {
		return 0, errors.New("allow takes a workload's name and hosts, as in: contain allow agent example.com")
	} else if len(args) > 1 {
		return 0, named.Allow(context.Background(), resolve(args[0]), args[1:]...)
	}
	hosts, err := named.Allowed(context.Background(), resolve(args[0]))
	for _, host := range hosts {
		if _, err := fmt.Println(host); err != nil {
			return 0, err
		}
	}
	return 0, err
}

func revokeCommand() command {
	return command{
		name:    "revoke",
		args:    "NAME HOST[:PORT]...",
		summary: "Take hosts away from a running sandbox",
		help:    revokeHelp,
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				if len(args) < 2 {
					return 0, errors.New("revoke takes a workload's name and hosts, as in: contain revoke agent example.com")
				}
				return 0, named.Revoke(context.Background(), resolve(args[0]), args[1:]...)
			}
		},
	}
}
