package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/contain/contain/named"
)

func logsCommand() command {
	return command{
		name:    "logs",
		args:    "NAME",
		summary: "Print the output of a started workload",
		define: func(flags *pflag.FlagSet) action {
			options := named.LogsOptions{Missed: func(bytes int64) {
				complain(fmt.Sprintf("%d bytes left the log before they could be printed", bytes))
			}}
			flags.BoolVarP(&options.Follow, "follow", "f", false, "go on with new output until the workload has ended")
			flags.FuncP("tail", "n", "print only the last `N` lines", func(text string) error {
				lines, err := strconv.Atoi(text)
				if err != nil || lines < 0 {
					return errors.New("want a number of lines")
				}
				options.Tail = &lines
				return nil
			})
			return func(args []string) (status, error) {
				name, err := oneName("logs", args)
				if err != nil {
					return 0, err
				}
				return 0, named.Logs(context.Background(), os.Stdout, name, options)
			}
		},
	}
}
