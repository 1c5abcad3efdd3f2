package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// MaxServiceName leaves room, in a workload's name, for that of the stack.
const MaxServiceName = 34

// A Stack is what a stack's file says.
type Stack struct {
	Whole    []Value // the settings that hold for all services together
	Services []Service
}

// A Service is a service or a task.
type Service struct {
	Name   string
	Task   bool
	Line   string   // its command, if that is for the shell
	Args   []string // or else this
	After  []string
	Values []Value // with those that it takes from the top of the file
	// Place says where in the file it stands.
	Place func() string

	afterPlace func() string
}

// ofWhole reports whether a key at the top of a stack's file is for all services
// together. Any other there is a default for each.
func ofWhole(s *Setting) bool {
	return s.Heading == "Limit" || s.Heading == "Privacy" ||
		slices.Contains([]string{"publish", "timeout", "cpu-time", "report", "events", "timeline", "summary"}, s.Name)
}

// stackKeys returns the settings of the top of a stack's file, of a service and of a task.
func stackKeys() (top, service, task []*Setting) {
	for _, s := range For(Library) {
		if slices.Contains([]string{"name", "empty", "adopt", "lease-pid"}, s.Name) {
			continue
		}
		service = append(service, s)
		if s.Heading != "Readiness" || s.Name == "ready-timeout" {
			top = append(top, s)
		}
		if s.Heading != "Readiness" && s.Name != "restart" && s.Name != "watch" {
			task = append(task, s)
		}
	}
	return top, service, task
}

// ParseStack reads the text of the named contain.toml, whose relative paths start from dir.
func ParseStack(name, dir string, text []byte) (*Stack, error) {
	d := &document{name: name, dir: dir, kind: "a stack's file", text: text}
	if err := d.decode(); err != nil {
		return nil, err
	}
	topKeys, serviceKeys, taskKeys := stackKeys()
	top, err := d.values(nil, d.keys, topKeys, "services", "tasks")
	if err != nil {
		return nil, err
	}
	stack := &Stack{Whole: slices.DeleteFunc(slices.Clone(top), func(v Value) bool { return !ofWhole(v.Setting) })}
	defaults := slices.DeleteFunc(top, func(v Value) bool { return ofWhole(v.Setting) })
	for _, group := range []string{"services", "tasks"} {
		tables, ok := d.keys[group].(map[string]any)
		if !ok && d.keys[group] != nil {
			return nil, fmt.Errorf("%s: each has a heading of its own, such as [%s.web]", d.place(group)(), group)
		}
		table := serviceKeys
		if group == "tasks" {
			table = taskKeys
		}
		for _, name := range slices.Sorted(maps.Keys(tables)) {
			s, err := d.service(group, name, tables[name], table)
			if err != nil {
				return nil, err
			}
			s.Values = append(inherited(defaults, s.Values, table), s.Values...)
			if d.keys["private"] == true && sets(s.Values, "publish") && !sets(s.Values, "private", "sandbox", "profile", "policy") {
				return nil, fmt.Errorf("%s: the services share one localhost, so move publish to the top of the file", d.place(group, name, "publish")())
			}
			stack.Services = append(stack.Services, s)
		}
	}
	if len(stack.Services) == 0 {
		return nil, fmt.Errorf("%s:1: there is no service; begin one with a heading such as [services.web]", name)
	}
	return stack, stack.check()
}

func sets(values []Value, names ...string) bool {
	return slices.ContainsFunc(values, func(v Value) bool { return slices.Contains(names, v.Name) })
}

// values reads the settings among keys, which stand in the table at path. The caller reads its own.
func (d *document) values(path []string, keys map[string]any, table []*Setting, own ...string) (values []Value, err error) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		var texts []string
		s, place := Find(table, key), d.place(append(slices.Clip(path), key)...)
		variables, isTable := keys[key].(map[string]any)
		switch {
		case slices.Contains(own, key):
		case key == "env" && isTable:
			texts, err = assignments(variables)
		case s != nil:
			texts, err = d.texts(s, keys[key])
		case len(path) == 0 && (key == "command" || key == "after" || Find(Table(), key) != nil):
			err = fmt.Errorf("%s cannot be set for the whole stack", key)
		case Find(Table(), key) != nil:
			err = fmt.Errorf("%s cannot be set for a %s", key, strings.TrimSuffix(path[0], "s"))
		case ourKey(key) != "":
			err = fmt.Errorf("unknown key %q; did you mean %s?", key, ourKey(key))
		default:
			err = unknownKey(key, table, own...)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place(), err)
		}
		for _, text := range texts {
			values = append(values, Value{s, text, place})
		}
	}
	return values, nil
}

// ourKey translates a key that other tools have, or returns "".
func ourKey(key string) string {
	switch strings.ReplaceAll(key, "_", "-") {
	case "depends-on", "needs", "requires":
		return "after"
	case "cmd", "run":
		return "command"
	case "cwd", "dir", "directory", "working-dir":
		return "chdir"
	case "environment":
		return "env"
	case "port", "ports":
		return "ready-port, or publish at the top"
	case "healthcheck", "readiness-probe":
		return "ready-cmd"
	}
	return ""
}

// Locate begins an error about values from a file with the place of the first one that it names, and then
// with subject. If it names none, the place is otherwise's, or with nil the file's name.
func Locate(err error, file, subject string, values []Value, otherwise func() string) error {
	text := err.Error()
	if strings.HasPrefix(text, file) {
		return err
	}
	place := otherwise
	for _, word := range slices.Backward(strings.Fields(text)) {
		flag := strings.TrimRight(word, ":,;")
		if i := slices.IndexFunc(values, func(v Value) bool { return v.place != nil && "--"+v.Name == flag }); i >= 0 {
			place = values[i].place
		}
	}
	if place != nil {
		file = place()
	}
	return fmt.Errorf("%s: %s%w", file, subject, err)
}

// assignments reads env = {NAME = "VALUE"}.
func assignments(variables map[string]any) (texts []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		switch value := variables[name].(type) {
		case string, int64, bool:
			texts = append(texts, fmt.Sprint(name, "=", value))
		default: // as a number, 1.10 would lose its zero
			return nil, fmt.Errorf("env: %.64q wants a string in quotes", name)
		}
	}
	return texts, nil
}

func (d *document) service(group, name string, value any, table []*Setting) (s Service, err error) {
	s = Service{Name: name, Task: group == "tasks", Place: d.place(group, name), afterPlace: d.place(group, name, "after")}
	keys, ok := value.(map[string]any)
	if !ok {
		return s, fmt.Errorf("%s: want the heading [%s.%.64s], and beneath it command = \"...\"", s.Place(), group, name)
	}
	if s.Values, err = d.values([]string{group, name}, keys, table, "command", "after"); err != nil {
		return s, err
	}
	if s.After, ok = stringList(keys["after"]); !ok {
		return s, fmt.Errorf(`%s: after: want a list of names, such as ["db"]`, s.afterPlace())
	}
	if s.Line, ok = keys["command"].(string); !ok {
		s.Args, _ = stringList(keys["command"])
	}
	if strings.TrimSpace(s.Line) == "" && (len(s.Args) == 0 || s.Args[0] == "") {
		return s, fmt.Errorf("%s: %.64s needs a command: a line for the shell, or a list of strings", d.place(group, name, "command")(), name)
	}
	return s, nil
}

// stringList takes one string for a list of one, and nil for an empty one.
func stringList(value any) (texts []string, ok bool) {
	list, isList := value.([]any)
	if !isList && value != nil {
		list = []any{value}
	}
	for _, item := range list {
		text, ok := item.(string)
		if !ok {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, true
}

// inherited returns the defaults that a service with those values of its own has a use for.
func inherited(defaults, own []Value, table []*Setting) []Value {
	has := func(match func(Value) bool) bool { return slices.ContainsFunc(own, match) }
	awaited := has(func(v Value) bool { return v.Heading == "Readiness" })
	open := has(func(v Value) bool { return v.Name == "sandbox" && v.Text == "false" })
	return slices.DeleteFunc(slices.Clone(defaults), func(v Value) bool {
		replaced := !v.Repeats && has(func(o Value) bool { return o.Name == v.Name })
		return replaced || Find(table, v.Name) == nil || (v.Heading == "Readiness" && !awaited) || (open && (v.Sandboxed || v.Heading == "Sandbox"))
	})
}

// ParseProcfile reads the text of the named Procfile.
func ParseProcfile(name string, text []byte) (*Stack, error) {
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: a Procfile cannot be larger than 1 MiB", name)
	} else if before, _, found := bytes.Cut(text, []byte{0}); found {
		return nil, fmt.Errorf("%s:%d: this has a NUL byte, as UTF-16 would; save it as UTF-8", name, 1+bytes.Count(before, []byte("\n")))
	}
	stack := &Stack{}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(text), "\ufeff"))
	for i, line := range strings.Split(lines, "\n") {
		place := func() string { return name + ":" + strconv.Itoa(i+1) }
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line == "---" {
			continue
		}
		service, command, _ := strings.Cut(line, ":")
		if command = strings.TrimSpace(command); command == "" {
			return nil, fmt.Errorf("%s: want a name, a colon and a command, such as web: npm start", place())
		} else if len(stack.Services) == maxKeys {
			return nil, fmt.Errorf("%s: a Procfile cannot have more than %d commands", place(), maxKeys)
		}
		stack.Services = append(stack.Services, Service{Name: strings.TrimSpace(service), Line: command, Place: place})
	}
	if len(stack.Services) == 0 {
		return nil, fmt.Errorf("%s:1: there is no service; write a line such as web: npm start", name)
	}
	return stack, stack.check()
}

// check refuses bad names, and an order that cannot be kept.
func (s *Stack) check() error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	byName := map[string]Service{}
	for _, service := range s.Services {
		if name := service.Name; name == "" || name[0] == '-' || len(name) > MaxServiceName || strings.Trim(name, letters) != "" {
			return fmt.Errorf("%s: invalid name %.64q: use up to %d letters, digits, '_' and '-'", service.Place(), name, MaxServiceName)
		} else if first, taken := byName[name]; taken {
			return fmt.Errorf("%s: the name %s is already used at %s", service.Place(), name, first.Place())
		}
		byName[service.Name] = service
	}
	sound := map[string]bool{}
	var visit func(service Service, path []string) error
	visit = func(service Service, path []string) error {
		path = append(path, service.Name)
		for _, name := range service.After {
			next, known := byName[name]
			if !known {
				return fmt.Errorf("%s: after: %w", service.afterPlace(), s.Unknown(name))
			} else if sound[name] {
				continue
			} else if i := slices.Index(path, name); i >= 0 {
				return fmt.Errorf("%s: this is a cycle: %s after %s; take %[3]s out of this list", service.afterPlace(), strings.Join(path[i:], " after "), name)
			} else if err := visit(next, path); err != nil {
				return err
			}
		}
		sound[service.Name] = true
		return nil
	}
	for _, service := range s.Services {
		if err := visit(service, nil); err != nil {
			return err
		}
	}
	return nil
}

// Unknown returns the error for a name that no service has.
func (s *Stack) Unknown(name string) error {
	var names []string
	for _, service := range s.Services {
		names = append(names, service.Name)
	}
	text := fmt.Sprintf("there is no service or task %.64q; ", name)
	if near := Nearest(name, names); near != "" {
		return errors.New(text + "did you mean " + near + "?")
	} else if len(names) > 12 {
		names = append(names[:12], "...")
	}
	return errors.New(text + "the names are " + strings.Join(names, ", "))
}

// A schema is as much of JSON Schema as a stack's file needs.
type schema struct {
	Schema      string             `json:"$schema,omitzero"`
	Ref         string             `json:"$ref,omitzero"`
	Description string             `json:"description,omitzero"`
	Type        []string           `json:"type,omitzero"`
	Examples    []string           `json:"examples,omitzero"`
	AnyOf       []*schema          `json:"anyOf,omitzero"`
	Items       *schema            `json:"items,omitzero"`
	Required    []string           `json:"required,omitzero"`
	Properties  map[string]*schema `json:"properties,omitzero"`
	Others      any                `json:"additionalProperties,omitzero"` // a schema, or false
	Definitions map[string]*schema `json:"definitions,omitzero"`
}

func ofType(types ...string) *schema { return &schema{Type: types} }

func oneOrList(item *schema) *schema {
	return &schema{AnyOf: []*schema{item, {Type: []string{"array"}, Items: item}}}
}

// StackSchema returns the JSON Schema of a stack's file.
func StackSchema() []byte {
	object := func(properties map[string]*schema, required ...string) *schema {
		return &schema{Type: []string{"object"}, Properties: properties, Required: required, Others: false}
	}
	optional := object(map[string]*schema{"path": ofType("string"), "optional": ofType("boolean")}, "path")
	definitions := map[string]*schema{"path": {AnyOf: []*schema{ofType("string"), optional}}, "command": oneOrList(ofType("string")), "after": oneOrList(ofType("string"))}
	definitions["command"].Description = "a line for the shell, or a list of arguments"
	definitions["after"].Description = "the services that must be ready first, and the tasks that must have succeeded"
	ref := func(name string) *schema { return &schema{Ref: "#/definitions/" + name} }
	keys := func(table []*Setting) map[string]*schema {
		properties := map[string]*schema{}
		for _, s := range table {
			properties[s.Name], definitions[s.Name] = ref(s.Name), s.schema(ref("path"))
		}
		return properties
	}
	top, service, task := stackKeys()
	root := object(keys(top))
	for group, table := range map[string][]*Setting{"services": service, "tasks": task} {
		each := object(keys(table), "command")
		each.Properties["command"], each.Properties["after"] = ref("command"), ref("after")
		root.Properties[group] = &schema{Type: []string{"object"}, Others: each}
	}
	root.Schema, root.Description, root.Definitions = "http://json-schema.org/draft-07/schema#", "contain.toml: the services of a project", definitions
	text, _ := json.MarshalIndent(root, "", "\t") // it has only strings and booleans
	return append(text, '\n')
}

func (s *Setting) schema(path *schema) *schema {
	value := ofType("string")
	switch {
	case s.Kind.IsPath():
		value = &schema{AnyOf: []*schema{path}}
	case s.Kind == Switch:
		value = ofType("boolean")
	case s.Kind == Number:
		value = ofType("string", "number")
	case s.Kind == Text && s.Choices != nil && s.Name != "overlay": // whose choices are this user's
		value.Examples = s.Choices()
	}
	if s.Repeats || s.Kind == Words {
		value = oneOrList(value)
	}
	if s.Name == "env" {
		value.AnyOf = append(value.AnyOf, &schema{Type: []string{"object"}, Others: ofType("string", "integer", "boolean")})
	}
	value.Description = s.Help
	return value
}
