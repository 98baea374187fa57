package cli

import (
	"embed"
	"fmt"
	"html/template"
	"io"
)

//go:embed html
var templates embed.FS

// writeHTML writes a page with no script, which loads nothing else.
func writeHTML(w io.Writer, name string, data any) error {
	page, err := template.New(name).Funcs(template.FuncMap{
		"dollars": dollars, "count": count,
		"percent": func(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) },
	}).ParseFS(templates, "html/head.html", "html/"+name)
	if err != nil {
		return err
	}
	return page.Execute(w, data)
}
