package supervisor

import "time"

// processorTime is the time of day: this system counts a process's time in steps longer than a survey.
func processorTime() time.Duration { return time.Duration(time.Now().UnixNano()) }
