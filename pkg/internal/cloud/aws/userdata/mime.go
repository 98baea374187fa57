package userdata

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"

	"github.com/samber/lo"
	"sigs.k8s.io/yaml"
)

const (
	nodeConfigType = "application/node.eks.aws"
	scriptType     = "text/x-shellscript"
)

// part is one part of a MIME document. Its body stays in its transfer encoding.
type part struct {
	header textproto.MIMEHeader
	body   string
}

func newPart(contentType, body string) part {
	return part{textproto.MIMEHeader{"Content-Type": {contentType}}, body}
}

// splitParts reads a class's own user data: a MIME document, a cloud-init document
// or a script. Text that reads as a YAML map gets the type yamlType.
func splitParts(text, yamlType string) ([]part, error) {
	indented := strings.TrimLeft(strings.ReplaceAll(text, "\r\n", "\n"), "\ufeff\n")
	text = strings.TrimLeft(indented, " \t\n")
	startsWith := func(prefix string) bool {
		return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
	}
	switch {
	case text == "":
		return nil, nil
	case startsWith("MIME-Version:"), startsWith("Content-Type:"):
		parts, err := splitMIME(text)
		if err != nil {
			return nil, fmt.Errorf("spec.userData starts like MIME but cannot be read as such: %w; check its headers and its closing boundary", err)
		}
		return parts, nil
	case startsWith("#cloud-config"):
		return []part{newPart("text/cloud-config", text)}, nil
	case startsWith("#cloud-boothook"):
		return []part{newPart("text/cloud-boothook", text)}, nil
	case !startsWith("#!") && isYAMLMap(indented):
		return []part{newPart(yamlType, indented)}, nil
	default:
		return []part{newPart(scriptType, text)}, nil
	}
}

func isYAMLMap(text string) bool {
	var fields map[string]any
	return yaml.Unmarshal([]byte(text), &fields) == nil && len(fields) > 0
}

func splitMIME(text string) ([]part, error) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	mediaType, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return nil, fmt.Errorf("its Content-Type: %w", err)
	}
	if !strings.HasPrefix(mediaType, "multipart/") {
		body, err := io.ReadAll(message.Body)
		return []part{{textproto.MIMEHeader(message.Header), string(body)}}, err
	}
	var parts []part
	reader := multipart.NewReader(message.Body, parameters["boundary"])
	for {
		next, err := reader.NextRawPart()
		// Only a bare io.EOF marks the closing boundary. A wrapped one means that it is missing.
		if errors.Is(err, io.EOF) && errors.Unwrap(err) == nil {
			return parts, nil
		}
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(next)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part{next.Header, string(body)})
	}
}

// joinParts cannot fail: its boundary is valid, and it writes to memory.
func joinParts(parts []part) string {
	var document strings.Builder
	writer := multipart.NewWriter(&document)
	lo.Must0(writer.SetBoundary(unusedBoundary(parts)))
	fmt.Fprintf(&document, "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=%q\r\n\r\n", writer.Boundary())
	for _, p := range parts {
		lo.Must(io.WriteString(lo.Must(writer.CreatePart(p.header)), p.body))
	}
	lo.Must0(writer.Close())
	return document.String()
}

// unusedBoundary is not random, so that equal parts give an equal document.
func unusedBoundary(parts []part) string {
	for n := 0; ; n++ {
		boundary := fmt.Sprintf("stowage-%d", n)
		if !slices.ContainsFunc(parts, func(p part) bool { return strings.Contains(p.body, boundary) }) {
			return boundary
		}
	}
}
