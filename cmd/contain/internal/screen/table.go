package screen

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/sys/printable"
)

const gap = "  "

// A Column describes one column of a table.
type Column struct {
	Title string
	Right bool // aligned as numbers are
	// On a narrow screen, columns that have a Min are cut down towards it, the
	// last first. Then those that have an Expendable rank go, the highest first.
	Min        int
	Expendable int
}

// A Cell is one value in a table.
type Cell struct {
	Text  string
	Style Style
}

// Table lays out rows beneath the titles of their columns.
func (s Screen) Table(table []Column, rows [][]Cell) string {
	var titles []Cell
	for _, column := range table {
		titles = append(titles, Cell{column.Title, Bold})
	}
	rows = append([][]Cell{titles}, rows...)
	widths := make([]int, len(table))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(printable.Escape(cell.Text)))
		}
	}
	if s.Width > 0 {
		widths = fit(table, widths, s.Width)
	}
	var out strings.Builder
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			if widths[i] > 0 {
				cells = append(cells, s.pad(cell, widths[i], table[i].Right))
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(cells, gap), " ") + "\n")
	}
	return out.String()
}

func (s Screen) pad(cell Cell, width int, right bool) string {
	text := cut(printable.Escape(cell.Text), width)
	padding := strings.Repeat(" ", width-columns(text))
	if right {
		return padding + s.Paint(cell.Style, text)
	}
	return s.Paint(cell.Style, text) + padding
}

// fit narrows the natural widths to limit. A width of 0 hides a column.
func fit(table []Column, natural []int, limit int) []int {
	for {
		widths := slices.Clone(natural)
		next := -1
		for i, column := range slices.Backward(table) {
			if column.Min > 0 && widths[i] > column.Min {
				widths[i] = max(column.Min, widths[i]-excess(widths, limit))
			}
			if widths[i] > 0 && column.Expendable > 0 && (next < 0 || column.Expendable > table[next].Expendable) {
				next = i
			}
		}
		if excess(widths, limit) > 0 && next >= 0 {
			natural[next] = 0
			continue
		}
		for i := range slices.Backward(widths) { // the last resort
			widths[i] = max(0, widths[i]-excess(widths, limit))
		}
		return widths
	}
}

func excess(widths []int, limit int) int {
	total := -len(gap)
	for _, width := range widths {
		if width > 0 {
			total += width + len(gap)
		}
	}
	return max(0, total-limit)
}
