// Package private tests --private. The tests run in a network namespace of their
// own, whose loopback interface also has the addresses that stand for the outside.
package private
