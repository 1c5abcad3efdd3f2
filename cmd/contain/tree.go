package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/contain/contain/cmd/contain/internal/screen"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
)

const treeHelp = `
A process is marked "escaped" if it has left the command's process group or its
ancestry. A plain kill would miss it; contain stop does not.

On Linux DOING says what each process is waiting for.
`

func treeCommand() command {
	return command{
		name:    "tree",
		args:    "NAME",
		summary: "Show a workload's processes",
		help:    treeHelp,
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			var options named.ExamineOptions
			flags.BoolVar(&options.ShowArgs, "show-args", false, "show command lines; they may hold secrets")
			return func(args []string) (status, error) { return 0, tree(args, *asJSON, options) }
		},
	}
}

func tree(args []string, asJSON bool, options named.ExamineOptions) error {
	name, err := oneName("tree", args)
	if err != nil {
		return err
	}
	w, err := named.Examine(context.Background(), name, options)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printWorkload(w)
	case len(w.Processes) == 0:
		mentionTrouble(w)
		return fmt.Errorf("%s: no processes to show; its state is %s", name, stateCell(w).Text)
	}
	var rows [][]screen.Cell
	for _, branch := range screen.Tree(w.Processes) {
		var mark screen.Cell
		if branch.Escaped {
			mark = screen.Cell{Text: "escaped", Style: screen.Yellow}
		}
		state := string(branch.State)
		if w.State == named.Paused {
			state = string(w.State)
		}
		process, wait := branch.Name, unknown
		if len(branch.Args) > 0 {
			process = printable.Command(branch.Args)
		}
		if branch.WaitsFor != nil {
			wait = branch.WaitsFor.String()
		}
		rows = append(rows, []screen.Cell{
			{Text: strconv.Itoa(branch.PID)}, {Text: branch.Lines + process},
			{Text: state}, {Text: formatCPU(branch.CPU)}, {Text: formatMemory(branch.Memory)}, {Text: formatPorts(branch.Ports)}, {Text: wait}, mark,
		})
	}
	return show(screen.Of(os.Stdout).Table([]screen.Column{
		{Title: "PID", Right: true},
		{Title: "PROCESS", Min: 20},
		{Title: "STATE", Expendable: 2},
		{Title: "CPU", Right: true, Expendable: 3},
		{Title: "MEMORY", Right: true, Expendable: 4},
		{Title: "PORTS", Min: 11, Expendable: 1},
		{Title: "DOING", Min: 20, Expendable: 5},
		{},
	}, rows))
}

func printWorkload(w named.Workload) error {
	return printJSON(struct {
		Version int `json:"version"`
		named.Workload
	}{jsonVersion, w})
}
