package report

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// A Duration is written in JSON as milliseconds, to the microsecond.
type Duration struct{ time.Duration }

// MarshalJSON implements [json.Marshaler].
func (d Duration) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(d.Microseconds())/1000, 'f', -1, 64), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Duration) UnmarshalJSON(data []byte) error {
	var milliseconds float64
	if err := json.Unmarshal(data, &milliseconds); err != nil {
		return err
	}
	d.Duration = time.Duration(math.Round(milliseconds*1000)) * time.Microsecond
	return nil
}
