package network_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// What each model's API streams for an answer of one sentence.
var (
	messagesStream = []string{
		`{"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"the mock answers"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":3}}`,
		`{"type":"message_stop"}`,
	}
	responsesStream = []string{
		`{"type":"response.created","response":{"id":"resp_1"}}`,
		`{"type":"response.output_item.done","item":{"type":"message","role":"assistant","id":"msg_1","content":[{"type":"output_text","text":"the mock answers"}]}}`,
		`{"type":"response.completed","response":{"id":"resp_1"}}`,
	}
)

func stream(w http.ResponseWriter, events []string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", strings.Split(event, `"`)[3], event)
		w.(http.Flusher).Flush()
	}
}

// agentsDir returns the directory that has "claude" and "codex". The real programs are large, so they are tested only on request.
func agentsDir(t *testing.T) string {
	dir := os.Getenv("CONTAIN_TEST_AGENTS")
	if dir == "" {
		t.Skip("CONTAIN_TEST_AGENTS is not set")
	}
	return dir
}

func TestExamplePoliciesRunTheirAgents(t *testing.T) {
	dir := agentsDir(t)
	t.Parallel()
	for _, c := range []struct {
		policy, variable, host, command string
		stream                          []string
	}{
		{"claude-code", "ANTHROPIC_API_KEY", "api.anthropic.com", "claude --dangerously-skip-permissions -p hello", messagesStream},
		{"codex", "CODEX_API_KEY", "api.openai.com", "codex exec --dangerously-bypass-approvals-and-sandbox hello", responsesStream},
	} {
		t.Run(c.policy, func(t *testing.T) {
			u := withSecret(t)
			unlistedSite(t).web(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Header.Get("X-Api-Key") != token && r.Header.Get("Authorization") != "Bearer "+token:
					w.WriteHeader(http.StatusUnauthorized)
				case r.Method != http.MethodPost:
					w.WriteHeader(http.StatusUpgradeRequired) // on which Codex goes on without a WebSocket
				default:
					io.Copy(io.Discard, r.Body)
					stream(w, c.stream)
				}
			})).alias(c.host)
			u.write("policy.toml", testbed.Read(t, "../../examples/policies/"+c.policy+".toml"))
			u.env = append(u.env, c.variable+"="+token, "HOME="+testbed.Dir(t), "PATH="+dir+":/usr/bin:/bin")
			u.succeed(u.command("git", "init"))
			if got := u.succeed(u.contain("run --policy policy.toml --report report.json --timeout 25 -- " + c.command)); !strings.Contains(got, "the mock answers") {
				t.Errorf("got %q", got)
			}
			for _, d := range u.report().Sandbox.Denied {
				t.Log("refused:", d.Target)
			}
		})
	}
}
