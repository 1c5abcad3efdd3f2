// Package core_test tests the contain command from outside, on real processes.
package core_test

import (
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
