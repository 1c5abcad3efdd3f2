package plugin_test

import (
	"fmt"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func TestExampleHost(t *testing.T) {
	cmd := contain.Command(testbed.Binary(t, "examples/plugin-host"))
	cmd.Timeout, cmd.Leftovers = testbed.Patience(), contain.FailLeftovers
	output, err := cmd.Output()
	testbed.Check(t, err)
	var plugin, helper int
	_, err = fmt.Sscanf(string(output), "plugin %d started helper %d", &plugin, &helper)
	testbed.Check(t, err)
	assertMentions(t, string(output), "exit status 3", fmt.Sprintf("process %d was ended", helper))
}
