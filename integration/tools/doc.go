// Package tools holds the tests that run ordinary tools outside and under the dev profile, and
// compare. They have a network namespace of their own, in which they serve the registries.
package tools
