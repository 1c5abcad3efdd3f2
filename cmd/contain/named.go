package main

// namedCommands lists the subcommands that serve named workloads, in the order of the help.
func namedCommands() []command {
	return []command{
		startCommand(), psCommand(), treeCommand(), logsCommand(), stopCommand(), waitCommand(),
		pauseCommand(), resumeCommand(), gcCommand(), doctorCommand(), completionCommand(), candidatesCommand(),
	}
}
