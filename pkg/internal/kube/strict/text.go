package strict

import (
	"bytes"
	"errors"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns the bytes of a file as UTF-8. They are UTF-8 unless a byte order mark
// says UTF-16. The error is to follow the file's name.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("this is not text; save it as UTF-8, or as UTF-16 with a byte order mark")
	}
	return text, nil
}
