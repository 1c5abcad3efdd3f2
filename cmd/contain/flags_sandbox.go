package main

func (w *workload) defineSandbox() {}
