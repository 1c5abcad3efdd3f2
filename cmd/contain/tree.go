package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/contain/contain/cmd/contain/internal/screen"
	"github.com/contain/contain/named"
)

const treeHelp = `
A process is marked "escaped" if it has left the command's process group or its
ancestry. A plain kill would miss it; contain stop does not.
`

func treeCommand() command {
	return command{
		name:    "tree",
		args:    "NAME",
		summary: "Show a workload's processes",
		help:    treeHelp,
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			return func(args []string) (status, error) { return 0, tree(args, *asJSON) }
		},
	}
}

func tree(args []string, asJSON bool) error {
	name, err := oneName("tree", args)
	if err != nil {
		return err
	}
	w, err := named.Inspect(context.Background(), name)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(struct {
			Version int `json:"version"`
			named.Workload
		}{jsonVersion, w})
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
		rows = append(rows, []screen.Cell{
			{Text: strconv.Itoa(branch.PID)}, {Text: branch.Lines + branch.Name},
			{Text: state}, {Text: formatCPU(branch.CPU)}, {Text: formatPorts(branch.Ports)}, mark,
		})
	}
	return show(screen.Of(os.Stdout).Table([]screen.Column{
		{Title: "PID", Right: true},
		{Title: "PROCESS", Min: 20},
		{Title: "STATE", Expendable: 2},
		{Title: "CPU", Right: true, Expendable: 3},
		{Title: "PORTS", Min: 11, Expendable: 1},
		{},
	}, rows))
}
