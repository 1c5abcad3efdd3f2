package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/cmd/contain/internal/screen"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
)

const psHelp = `
This lists what was begun by "contain start", "contain up" or "contain run --name", or kept by
"contain run --leftovers keep". CPU is the processor time used so far. In a project that
is up, the table keeps a service that has failed, and has one row for each other stack.
`

func psCommand() command {
	return command{
		name:    "ps",
		args:    "[NAME...]",
		summary: "List named workloads",
		help:    psHelp,
		define: func(flags *pflag.FlagSet) action {
			all := flags.BoolP("all", "a", false, "include those that have ended")
			asJSON := flags.Bool("json", false, "print JSON")
			return func(names []string) (status, error) { return 0, ps(resolveAll(names), *all, *asJSON) }
		},
	}
}

func ps(names []string, all, asJSON bool) error {
	workloads, err := named.List(context.Background())
	if err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(workloads, func(w named.Workload) bool { return w.Name == name }) {
			return fmt.Errorf("%s: %w", name, named.ErrNoWorkload)
		}
	}
	since := projectStart(workloads)
	workloads = slices.DeleteFunc(workloads, func(w named.Workload) bool {
		if len(names) > 0 {
			return !slices.Contains(names, w.Name)
		} else if since != nil && !all && !asJSON {
			return !concernsProject(w, *since)
		}
		return w.State == named.Ended && !all
	})
	if asJSON {
		return printJSON(struct {
			Version   int              `json:"version"`
			Workloads []named.Workload `json:"workloads"`
		}{jsonVersion, workloads})
	}
	var rows [][]screen.Cell
	for _, w := range workloads {
		rows = append(rows, psRow(w))
	}
	err = show(screen.Of(os.Stdout).Table([]screen.Column{
		{Title: "NAME"},
		{Title: "STATE"},
		{Title: "AGE", Right: true, Expendable: 2},
		{Title: "PROCS", Right: true, Expendable: 3},
		{Title: "CPU", Right: true, Expendable: 5},
		{Title: "MEMORY", Right: true, Expendable: 4},
		{Title: "PORTS", Min: 11},
		{Title: "COMMAND", Min: 12, Expendable: 1},
	}, rows))
	for _, w := range workloads {
		mentionTrouble(w)
		if s := project(); s != nil && s.Name == w.Name {
			for _, port := range w.Published {
				err = cmp.Or(err, show(address(port)+"\n"))
			}
		}
	}
	return err
}

func psRow(w named.Workload) []screen.Cell {
	age, count := unknown, unknown
	if w.Started != nil {
		age = printable.Age(time.Since(*w.Started))
	}
	if w.State != named.Lost && w.State != named.Unknown {
		count = strconv.Itoa(len(w.Processes))
	}
	return []screen.Cell{
		{Text: shortName(w.Name)}, stateCell(w), {Text: age}, {Text: count}, {Text: formatCPU(w.CPU)},
		{Text: formatMemory(w.Memory)}, {Text: firstFew(formatReachable(w))}, {Text: formatCommand(w.Command)},
	}
}

// firstFew shortens a list of ports, so that one workload's do not widen every row.
func firstFew(ports string) string {
	const width = 17
	all := strings.Split(ports, ",")
	for shown := len(all) - 1; len(ports) > width && shown > 0; shown-- {
		ports = strings.Join(all[:shown], ",") + ",+" + strconv.Itoa(len(all)-shown)
	}
	return ports
}

func stateCell(w named.Workload) screen.Cell {
	cell := screen.Cell{Text: string(w.State), Style: screen.Yellow}
	switch w.State {
	case named.Running:
		cell.Style = screen.Green
		if len(w.Processes) == 1 && w.Processes[0].Name == config.ServiceRole {
			cell = screen.Cell{Text: "between runs", Style: screen.Yellow}
		}
	case named.Lost, named.Unknown:
		cell.Style = screen.Red
	case named.Ended:
		cell = screen.Cell{Text: "ended (" + formatEnding(w.Report) + ")", Style: screen.Faint}
	default:
	}
	return cell
}

func mentionTrouble(w named.Workload) {
	if w.Error != nil {
		complain(w.Name + ": " + *w.Error)
	}
	if w.State == named.Lost {
		complain(w.Name + ": its supervisor was killed; to end what is left: contain stop " + w.Name)
	}
	if w.LogLost > 0 {
		complain(w.Name + ": the disk had no room for " + formatMemory(new(uint64(w.LogLost))) + " of its output")
	}
}
