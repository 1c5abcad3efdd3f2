// Package agent is the server behind "contain mcp": the tools with which a model runs
// commands, and reads and writes files, in one sandbox.
package agent
