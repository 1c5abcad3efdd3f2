// Package bench_test measures contain beside its peers.
package bench_test

import (
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
