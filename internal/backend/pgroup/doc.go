// Package pgroup is the back end of a parent that cannot adopt orphans: a
// process group, and a search for those who have left it.
package pgroup
