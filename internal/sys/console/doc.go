// Package console deals with Windows consoles and their control events, which
// stand in for signals there.
package console
