package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/pflag"
)

func logsCommand() command {
	return command{
		name:    "logs",
		args:    "NAME...",
		summary: "Print the output of started workloads",
		help:    "One log is printed byte for byte. The lines of several are labelled, and come in the order in which they were written.",
		define: func(flags *pflag.FlagSet) action {
			var options logsRequest
			options.Missed = func(bytes int64) {
				complain(fmt.Sprintf("%d bytes left the log before they could be printed", bytes))
			}
			flags.BoolVarP(&options.all, "all", "a", false, "print the log of every workload that has one")
			flags.BoolVarP(&options.timestamps, "timestamps", "t", false, "begin each line with its time, in UTC")
			flags.BoolVar(&options.ifExists, "if-exists", false, "skip a name that no workload has or had")
			flags.BoolVarP(&options.Follow, "follow", "f", false, "go on with new output until the workload has ended")
			flags.FuncP("tail", "n", "print only the last `N` lines", func(text string) error {
				lines, err := strconv.Atoi(text)
				if err != nil || lines < 0 {
					return errors.New("want a number of lines")
				}
				options.Tail = &lines
				return nil
			})
			return options.print
		},
	}
}
