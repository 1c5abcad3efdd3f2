package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// maxQuestions is how often the person is asked in one session. Each host is asked about once.
const maxQuestions = 100

// A question is a result that is held back while the person is asked about the hosts that its command was refused.
// The protocol has the client repeat its call with the answers and the question's key, neither of which a model can write.
type question struct {
	key       string
	result    *result
	of        *command
	hosts     []string
	mentioned bool
}

// asking adds those questions to a tool that tells of a command's end.
func asking[In any](s *session, tool mcp.ToolHandlerFor[In, *result]) mcp.ToolHandlerFor[In, *result] {
	return func(ctx context.Context, call *mcp.CallToolRequest, args In) (*mcp.CallToolResult, *result, error) {
		if key := call.Params.RequestState; key != "" {
			return s.answered(ctx, key, call.Params.InputResponses)
		}
		text, r, err := tool(ctx, call, args)
		if err != nil || r.ended == nil || !canAsk(call) {
			return text, r, err
		}
		q := s.newQuestion(r)
		if q == nil {
			return text, r, nil
		}
		form := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
		for _, host := range q.hosts {
			form.Properties[host] = &jsonschema.Schema{Type: "boolean", Title: "Allow " + printable.Escape(host), Default: []byte("false")}
		}
		message := fmt.Sprintf("The sandbox refused the command %q a connection. Allow it for the rest of this session?", printable.Shorten(q.of.line, 80))
		return &mcp.CallToolResult{
			RequestState: q.key, InputRequests: mcp.InputRequestMap{"hosts": &mcp.ElicitParams{Message: message, RequestedSchema: form}},
		}, nil, nil
	}
}

func canAsk(call *mcp.CallToolRequest) bool {
	offers := call.ClientCapabilities()
	return offers != nil && offers.Elicitation != nil && (offers.Elicitation.Form != nil || offers.Elicitation.URL == nil)
}

// refusedHosts lists those that could be allowed, as --allow-host would name them.
func (c *command) refusedHosts() (hosts []string) {
	if c.cmd.Result.Sandbox == nil {
		return nil
	}
	for _, denial := range c.cmd.Result.Sandbox.Denied {
		if denial.Kind == report.AccessConnect && denial.Remedy != nil {
			if host, ok := strings.CutPrefix(*denial.Remedy, "--allow-host "); ok {
				hosts = append(hosts, strings.Trim(host, "'"))
			}
		}
	}
	return hosts
}

// newQuestion returns nil if there is nothing new to ask.
func (s *session) newQuestion(r *result) *question {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &question{key: rand.Text(), result: r, of: r.ended}
	for _, host := range r.ended.refusedHosts() {
		if len(q.hosts) < maxNotes && len(s.asked) < maxQuestions && !slices.Contains(s.asked, host) {
			q.hosts, s.asked = append(q.hosts, host), append(s.asked, host)
		}
	}
	if q.hosts == nil {
		return nil
	}
	s.questions = append(s.questions, q)
	return q
}

func (s *session) answered(ctx context.Context, key string, responses mcp.InputResponseMap) (*mcp.CallToolResult, *result, error) {
	var q *question
	s.mu.Lock()
	if at := slices.IndexFunc(s.questions, func(q *question) bool { return q.key == key }); at >= 0 {
		q = s.questions[at]
		s.questions = slices.Delete(s.questions, at, at+1)
	}
	s.mu.Unlock()
	if q == nil {
		return nil, nil, errors.New("this answers no question that is open")
	}
	r := q.result
	answer, _ := responses["hosts"].(*mcp.ElicitResult)
	for _, host := range q.hosts {
		note := "The user has now allowed " + printable.Escape(host) + "; run the command again."
		if answer == nil || answer.Action != "accept" || answer.Content[host] != true {
			note = "The user was asked, and did not allow " + printable.Escape(host) + "."
		} else if err := named.Allow(ctx, s.job, host); err != nil {
			note = "The user's permission could not be given: " + printable.Escape(err.Error()) + "."
		}
		r.Notes = append(r.Notes, note)
	}
	return annotated(r.Output, r.Notes), r, nil
}
