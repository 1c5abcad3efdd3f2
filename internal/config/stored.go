package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// storedVersion is that of a description. Fields may be added to a Config without changing it.
const storedVersion = 1

// A description is a Config as it is kept for a restart.
type description struct {
	Version int
	// Obstacle names the setting for which the workload cannot be restarted, if there is one.
	Obstacle string
	Config   Config
}

// Describe returns c as it is stored. Of the environment that has only Variables.
func (c *Config) Describe() ([]byte, error) {
	d := description{Version: storedVersion, Obstacle: c.obstacle(), Config: *c}
	d.Config.Streams, d.Config.ExtraFiles, d.Config.LeaseFile, d.Config.Env = Streams{}, nil, nil, nil
	return json.Marshal(mapStrings(reflect.ValueOf(d), escape).Interface())
}

// obstacle returns the field that holds a descriptor or a process, which a restart could not get again.
func (c *Config) obstacle() string {
	switch {
	case c.Adopt != 0:
		return "Adopt"
	case c.LeaseFile != nil:
		return "LeaseFile"
	case slices.ContainsFunc(c.ExtraFiles, func(file *os.File) bool { return file != nil }):
		return "ExtraFiles"
	case slices.ContainsFunc(c.Variables.Files, namesDescriptor):
		return "Variables.Files"
	}
	for field, path := range map[string]string{"ReportPath": c.ReportPath, "EventsPath": c.EventsPath, "TimelinePath": c.TimelinePath, "SummaryPath": c.SummaryPath} {
		if namesDescriptor(path) {
			return field
		}
	}
	return ""
}

func namesDescriptor(path string) bool {
	return strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/proc/self/")
}

// Restore is the inverse of [Config.Describe]. It fails for a workload that cannot be restarted.
func Restore(stored []byte) (*Config, error) {
	var d description
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields() // a setting that is not understood must not be dropped
	if err := decoder.Decode(&d); !json.Valid(stored) || (err == nil && d.Version < 1) {
		return nil, errors.New("its description is damaged")
	} else if err != nil || d.Version > storedVersion {
		return nil, fmt.Errorf("it was started by a later version of contain: %w", errors.ErrUnsupported)
	}
	if strings.HasSuffix(d.Obstacle, "Path") || d.Obstacle == "Variables.Files" {
		return nil, Unsupported("it was started with a descriptor of its caller's as " + Name(d.Obstacle))
	} else if d.Obstacle != "" {
		return nil, Unsupported("it was started with " + Name(d.Obstacle))
	}
	c, _ := reflect.TypeAssert[Config](mapStrings(reflect.ValueOf(d.Config), unescape))
	return &c, nil
}

// An Unsupported is an error that matches [errors.ErrUnsupported], without saying so.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// Is reports a match for [errors.ErrUnsupported].
func (Unsupported) Is(target error) bool { return target == errors.ErrUnsupported }

// escape keeps the bytes that are not UTF-8, which JSON would replace.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func unescape(text string) string {
	if plain, err := strconv.Unquote(`"` + text + `"`); err == nil {
		return plain
	}
	return text
}

// mapStrings returns a copy of v in which change has been applied to every string.
func mapStrings(v reflect.Value, change func(string) string) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	switch kind := v.Kind(); {
	case v.IsZero():
	case kind == reflect.String:
		copied.SetString(change(v.String()))
	case kind == reflect.Pointer:
		copied.Set(mapStrings(v.Elem(), change).Addr())
	case kind == reflect.Slice:
		copied.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		for i := range v.Len() {
			copied.Index(i).Set(mapStrings(v.Index(i), change))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if field := copied.Field(i); field.CanSet() {
				field.Set(mapStrings(v.Field(i), change))
			}
		}
	}
	return copied
}
