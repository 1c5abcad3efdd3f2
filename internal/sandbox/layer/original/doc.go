// Package original keeps copies of a workspace's files as an overlay found them, for three-way merges.
//
// It is apart from package layer because the supervisor uses it, and must import little.
package original
