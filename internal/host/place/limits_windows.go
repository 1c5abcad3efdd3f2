package place

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/windows"
)

const (
	unlimited     = -1     // as the OCI specification spells it
	defaultPeriod = 100000 // of a CPU quota, in microseconds
)

// JobLimits translates resources, and refuses any part that a job cannot enforce.
func JobLimits(resources *specs.LinuxResources) (limits windows.Limits, err error) {
	if resources == nil {
		return limits, nil
	}
	// Each setting is taken out of a copy as it is understood.
	rest := *resources
	amount := func(name string, setting **int64) int64 {
		value := *setting
		if *setting = nil; value == nil || *value == unlimited {
			return 0
		}
		if *value <= 0 {
			err = cmp.Or(err, fmt.Errorf("%s must be positive, or -1 for no limit", name))
		}
		return *value
	}
	if rest.Memory != nil {
		rest.Memory = new(*rest.Memory)
		limit := amount("memory.limit", &rest.Memory.Limit)
		// A job bounds RAM and the page file together, which is what Swap is.
		if swap := rest.Memory.Swap; swap != nil && *swap == cmp.Or(limit, unlimited) {
			rest.Memory.Swap = nil
		}
		limits.Memory = uint64(limit)
	}
	if rest.CPU != nil {
		rest.CPU = new(*rest.CPU)
		period := cmp.Or(*cmp.Or(rest.CPU.Period, new(uint64)), defaultPeriod)
		limits.CPUs, rest.CPU.Period = float64(amount("cpu.quota", &rest.CPU.Quota))/float64(period), nil
	}
	if rest.Pids != nil {
		rest.Pids = new(*rest.Pids)
		limits.Processes = uint32(min(amount("pids.limit", &rest.Pids.Limit), math.MaxUint32))
	}
	if name := firstSet(reflect.ValueOf(rest)); name != "" {
		err = cmp.Or(err, fmt.Errorf("a Job Object cannot enforce %s: %w", name, errors.ErrUnsupported))
	}
	return limits, err
}

// firstSet returns the JSON path of a field in the struct v that holds a setting, or "".
func firstSet(v reflect.Value) string {
	for field, value := range v.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch inner := reflect.Indirect(value); {
		case value.IsZero():
		case inner.Kind() == reflect.Struct:
			if below := firstSet(inner); below != "" {
				return name + "." + below
			}
		case (inner.Kind() != reflect.Slice && inner.Kind() != reflect.Map) || inner.Len() > 0:
			return name
		}
	}
	return ""
}
