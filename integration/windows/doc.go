// Package windows holds the black-box tests of the job back end. They run on
// Windows, and under Wine through integration/wine/suite.
package windows
