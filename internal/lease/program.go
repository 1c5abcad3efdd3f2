package lease

// Program pins the file that is executed.
type Program struct{}
