package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/named"
)

func logsCommand() command {
	return command{
		name:    "logs",
		args:    "NAME...",
		summary: "Print the output of started workloads",
		help:    "One log is printed byte for byte. The lines of several are labelled, and come in the order in which they were written. In a project, no name stands for all of its services.",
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

// A logsRequest is the flags of "contain logs".
type logsRequest struct {
	named.LogsOptions
	all, ifExists, timestamps bool
}

func (r *logsRequest) print(names []string) (_ status, err error) {
	if len(names) == 0 && !r.all {
		names = projectWorkloads()
	}
	ctx, labelled := context.Background(), r.all || len(names) > 1
	if r.all == (len(names) > 0) {
		return 0, errors.New("logs takes either workloads' names or --all; contain ps lists them")
	}
	if names = resolveAll(names); r.all {
		if names, err = named.Names(named.NamesOptions{IncludeEnded: true}); err != nil {
			return 0, err
		}
	}
	if r.all || r.ifExists {
		names = slices.DeleteFunc(names, func(name string) bool {
			err := named.Logs(ctx, io.Discard, name, named.LogsOptions{Tail: new(0)})
			return errors.Is(err, named.ErrNoWorkload) || (r.all && errors.Is(err, named.ErrNoLog))
		})
	}
	if len(names) == 1 && !labelled && !r.timestamps {
		return 0, named.Logs(ctx, os.Stdout, names[0], r.LogsOptions)
	}
	width, labels := 0, map[string]string{}
	for _, name := range names {
		labels[name] = shortName(name)
		width = max(width, len(labels[name]))
	}
	out := bufio.NewWriter(os.Stdout)
	for line, err := range named.Lines(ctx, names, r.LogsOptions) {
		if err != nil {
			return 0, errors.Join(err, out.Flush())
		}
		const layout = "2006-01-02T15:04:05.000Z"
		var prefix string
		if r.timestamps && line.Time.IsZero() {
			prefix = unknown + strings.Repeat(" ", len(layout))
		} else if r.timestamps {
			prefix = line.Time.UTC().Format(layout) + " "
		}
		if labelled {
			prefix += fmt.Sprintf("%-*s | ", width, labels[line.Name])
		}
		if _, err = out.WriteString(prefix + string(line.Text) + "\n"); err == nil && r.Follow {
			err = out.Flush()
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, out.Flush()
}
