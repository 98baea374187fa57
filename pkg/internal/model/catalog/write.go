package catalog

import (
	"encoding/json"
	"io"
)

// Write encodes types as the file that Read decodes, with one type on each line.
func Write(w io.Writer, types []*InstanceType) error {
	text := []byte(`{"instanceTypes": [`)
	for i, kind := range types {
		line, err := json.Marshal(kind)
		if err != nil {
			return err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(text, '\n'), line...)
	}
	_, err := w.Write(append(text, "\n]}\n"...))
	return err
}
