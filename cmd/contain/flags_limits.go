package main

func (w *workload) defineLimits() {}
