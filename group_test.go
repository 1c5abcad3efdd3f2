package contain_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func waitGroup(t *testing.T, g *contain.Group) []contain.Outcome {
	t.Helper()
	result := make(chan []contain.Outcome, 1)
	go func() { result <- g.Wait() }()
	return testbed.Receive(t, "the group", result)
}

func TestGroupGivesEachOutcomeInOrder(t *testing.T) {
	g := contain.NewGroup(t.Context(), 3)
	for i := range 8 {
		g.Go(contain.Command(testbed.Fixture(t), ".", "exit", fmt.Sprint(i)))
	}
	outcomes := waitGroup(t, g)
	if len(outcomes) != 8 {
		t.Fatalf("got %d outcomes", len(outcomes))
	}
	for i, o := range outcomes {
		if o.Cmd.ProcessState.ExitCode() != i || (o.Err == nil) != (i == 0) {
			t.Errorf("command %d: %v", i, o.Err)
		}
	}
}

func TestGroupCancelSparesAnotherGroup(t *testing.T) {
	const limit = 2
	doomed, other := contain.NewGroup(t.Context(), limit), contain.NewGroup(t.Context(), 0)
	var observers []*testbed.Observer
	for range limit + 2 {
		cmd, o := play(t, "detached [ publish escapee hang ] publish leader hang")
		cmd.Grace = contain.NoGrace
		doomed.Go(cmd)
		observers = append(observers, o)
	}
	bystander, o := play(t, "publish leader await exit")
	other.Go(bystander)
	o.Await("leader")
	for _, o := range observers[:limit] {
		o.Await("leader")
		o.Await("escapee")
	}

	doomed.Cancel()
	for i, outcome := range waitGroup(t, doomed) {
		observers[i].AssertGone()
		if started := outcome.Cmd.Process != nil; started != (i < limit) || !errors.Is(outcome.Err, context.Canceled) || outcome.Cmd.Result.Reason != report.Canceled {
			t.Errorf("command %d: started %t, %v, %+v", i, started, outcome.Err, outcome.Cmd.Result)
		}
	}
	o.Tell("exit")
	if err := waitGroup(t, other)[0].Err; err != nil {
		t.Errorf("the other group's command: %v", err)
	}
}

func TestGroupHonoursACommandsOwnContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd, o := playContext(ctx, t, "publish leader hang")
	cmd.Grace = contain.NoGrace
	g := contain.NewGroup(t.Context(), 1)
	g.Go(cmd)
	o.Await("leader")
	cancel()
	if err := waitGroup(t, g)[0].Err; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	o.AssertGone()
}
