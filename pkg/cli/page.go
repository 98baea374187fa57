package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
)

// page is text for a terminal, in sections with a blank line between them.
type page struct {
	text strings.Builder
	to   io.Writer
}

func writePage(w io.Writer, fill func(*page)) error {
	p := page{to: w}
	fill(&p)
	_, err := io.WriteString(w, p.text.String())
	return err
}

// writeFile prints text that is meant for a file, and so puts its warnings on standard error.
func writeFile(command *cobra.Command, text []byte, warnings []string) error {
	for _, warning := range warnings {
		command.PrintErrln("warning:", printable(warning))
	}
	_, err := command.OutOrStdout().Write(text)
	return err
}

func (p *page) section(format string, args ...any) {
	if p.text.Len() > 0 {
		p.text.WriteString("\n")
	}
	p.text.WriteString(paint(p.to, bold, printable(fmt.Sprintf(format, args...))) + "\n")
}

func (p *page) line(format string, args ...any) {
	p.text.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) lines(prefix string, lines []string) {
	for _, line := range lines {
		p.line("%s%s", prefix, line)
	}
}

func (p *page) warnings(warnings []string) {
	if len(warnings) > 0 {
		p.section("Warnings:")
		p.lines("  - ", warnings)
	}
}

// row holds the cells of one line of a table.
type row []any

// table prints a section with a row for each item, or nothing if there is none.
func table[T any](p *page, title string, header row, items []T, rowOf func(T) row) {
	if len(items) > 0 {
		p.section("%s", title)
		p.columns(header, lo.Map(items, func(item T, _ int) row { return rowOf(item) }))
	}
}

func (p *page) columns(header row, rows []row) {
	const padding = 2
	// Writing to a strings.Builder cannot fail.
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, padding, ' ', 0)
	for _, cells := range append([]row{header}, rows...) {
		texts := lo.Map(cells, func(cell any, _ int) string { return printable(fmt.Sprint(cell)) })
		_, _ = fmt.Fprintln(columns, "  "+strings.Join(texts, "\t"))
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.line("%s", strings.TrimRight(line, " \n"))
	}
}

// printable keeps text from a manifest from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune { return lo.Ternary(unicode.IsControl(r), ' ', r) }, text)
}

func count(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, lo.Ternary(n == 1, "", "s"))
}

// someOf names the first few and counts the rest.
func someOf(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
