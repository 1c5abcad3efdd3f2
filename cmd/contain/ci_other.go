//go:build !linux

package main

import "errors"

func (*runner) serve([]string) (status, error) {
	return 0, errors.New("ci needs Linux; here, put contain run before the job's commands")
}
