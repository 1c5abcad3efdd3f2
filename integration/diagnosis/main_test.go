package diagnosis

import (
	"flag"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) {
	flag.Set("test.parallel", "6") // most of these tests only wait for a timeout
	testbed.Main(m)
}
