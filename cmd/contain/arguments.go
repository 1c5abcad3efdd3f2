package main

import "fmt"

func oneName(command string, args []string) (string, error) {
	if len(args) != 1 {
		return "", fmt.Errorf("%s takes one workload's name; contain ps lists them", command)
	}
	return args[0], nil
}

func noArguments(command string, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments; see: contain help %[1]s", command)
	}
	return nil
}
