package manifests

import (
	"bytes"
	"fmt"
)

// origin is a place in the input.
type origin struct {
	file string
	// document counts from 1, over the documents that are not blank. It is 0 for a live cluster.
	document int
	// line is where the document's content starts.
	line int
	// item counts from 1 within a list, and is 0 outside one.
	item int
}

func (o origin) String() string {
	if o.document == 0 {
		return o.file
	}
	place := fmt.Sprintf("%s:%d: document %d", o.file, o.line, o.document)
	if o.item > 0 {
		place += fmt.Sprintf(", item %d", o.item)
	}
	return place
}

// document is the text between two markers, from its first line of content.
type document struct {
	origin
	text []byte
	// offset is where text starts in its file. It is not set for the item of a List.
	offset int
}

// splitDocuments cuts a file at the markers "---" and "...". YAML allows neither
// at the start of a line inside a value, so this needs no parser.
func splitDocuments(f file) []document {
	var documents []document
	start, startLine := -1, 0
	finish := func(end int) {
		if start >= 0 {
			documents = append(documents, document{origin{file: f.name, document: len(documents) + 1, line: startLine}, f.text[start:end], start})
		}
		start = -1
	}
	offset, number := 0, 0
	for line := range bytes.Lines(f.text) {
		number++
		content := line
		if startsWithWord(line, "---") || startsWithWord(line, "...") {
			finish(offset)
			content = line[len("---"):]
		}
		offset += len(line)
		if start < 0 && !isBlank(content) && line[0] != '%' {
			start, startLine = offset-len(content), number
		}
	}
	finish(offset)
	return documents
}

func startsWithWord(line []byte, word string) bool {
	rest, found := bytes.CutPrefix(line, []byte(word))
	return found && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n')
}

// isBlank reports whether a line holds at most a comment.
func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// splitYAMLList cuts a List, laid out as kubectl prints it, into its items and
// the rest. Each item is a sequence of one element. It finds no items in text of
// any other layout.
func splitYAMLList(doc document) (rest []byte, items []document) {
	inItems := false
	offset, start := 0, 0
	for line := range bytes.Lines(doc.text) {
		switch {
		case inItems && startsWithWord(line, "-"):
			start = offset
			items = append(items, document{origin: doc.origin, text: line})
		case inItems && len(items) > 0 && (line[0] == ' ' || isBlank(line)):
			items[len(items)-1].text = doc.text[start : offset+len(line)]
		default:
			inItems = len(items) == 0 && string(line) == "items:\n"
			rest = append(rest, line...)
		}
		offset += len(line)
		doc.line++
	}
	return rest, items
}
