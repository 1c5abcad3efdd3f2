package main

func (w *workload) defineName() {}

func namedCommands() []command { return nil }
