package main

func (w *workload) defineDiagnosis() {
	w.flags.BoolVar(&w.cmd.ShowArgs, "show-args", false, "put command lines into reports and messages; they may hold secrets")
}
