package main

import (
	"net/rpc"
	"os"
	"os/exec"

	"github.com/hashicorp/go-plugin"
)

// workerPlugin is an ordinary net/rpc plugin, which knows nothing of contain.
type workerPlugin struct{}

func (workerPlugin) Server(*plugin.MuxBroker) (any, error)                  { return worker{}, nil }
func (workerPlugin) Client(_ *plugin.MuxBroker, c *rpc.Client) (any, error) { return c, nil }

func dispense(client *plugin.Client) (*rpc.Client, error) {
	connection, err := client.Client()
	if err != nil {
		return nil, err
	}
	dispensed, err := connection.Dispense("worker")
	worker, _ := dispensed.(*rpc.Client)
	return worker, err
}

type worker struct{}

func (worker) StartHelper(_ struct{}, pid *int) error {
	helper := exec.Command(os.Args[0], "helper")
	if err := helper.Start(); err != nil {
		return err
	}
	*pid = helper.Process.Pid
	return nil
}

func (worker) Crash(status int, _ *struct{}) error {
	os.Exit(status)
	return nil
}
