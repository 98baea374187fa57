package manifests

import (
	"bytes"
	"io"
)

// Text is a document with the comments around it and the marker before it. The
// texts of a file add up to the file.
type Text struct {
	// Place names the file, the line and the document.
	Place string
	// Lead is what comes before the content: markers, comments and blank lines.
	Lead []byte
	// Content starts at Line of its file. It is empty after a file's last document.
	Content []byte
	Line    int
}

// ReadTexts reads as Read does, and returns the documents of each file unparsed, in
// UTF-8 with LF line ends.
func ReadTexts(paths []string, stdin io.Reader) ([][]Text, error) {
	files, err := readFiles(paths, stdin, maxInputBytes)
	if err != nil {
		return nil, err
	}
	all := make([][]Text, len(files))
	for i, f := range files {
		if !bytes.HasSuffix(f.text, []byte("\n")) {
			f.text = append(f.text, '\n')
		}
		end := 0
		for _, doc := range splitDocuments(f) {
			all[i] = append(all[i], Text{Place: doc.String(), Lead: f.text[end:doc.offset], Content: doc.text, Line: doc.line})
			end = doc.offset + len(doc.text)
		}
		all[i] = append(all[i], Text{Place: f.name, Lead: f.text[end:]})
	}
	return all, nil
}
