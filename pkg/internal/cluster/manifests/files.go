package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stowage-sh/stowage/pkg/internal/kube/strict"
)

const byteOrderMark = "\ufeff"

var manifestExtensions = []string{".yaml", ".yml", ".json"}

// file is UTF-8 text with LF line ends.
type file struct {
	name string
	text []byte
}

// fileReader reads each file once, however many paths and links lead to it.
type fileReader struct {
	files []file
	seen  map[string]bool
	// limit is the most bytes that may be read in all, and left what remains of it.
	limit, left int64
}

func readFiles(paths []string, stdin io.Reader, limit int64) ([]file, error) {
	r := &fileReader{seen: map[string]bool{}, limit: limit, left: limit}
	for _, path := range paths {
		var err error
		switch {
		case path != "-":
			err = r.readPath(path, true)
		case stdin == nil:
			err = errors.New(`the path "-" needs a standard input`)
		default:
			err = r.read("standard input", stdin, 0)
		}
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("cannot read %s: %w", pathErr.Path, pathErr.Err)
		} else if err != nil {
			return nil, err
		}
	}
	return r.files, nil
}

// readPath reads a file or a directory tree. What the user has not named is
// read only if it is a regular file with a manifest's extension.
func (r *fileReader) readPath(path string, named bool) error {
	wanted := named || slices.Contains(manifestExtensions, strings.ToLower(filepath.Ext(path)))
	info, err := os.Stat(path)
	switch {
	case err != nil && wanted:
		return err
	case err != nil:
		return nil // A dangling link that is no manifest does not matter.
	case info.IsDir():
		return r.readDir(path)
	case !wanted || !named && !info.Mode().IsRegular() || !r.firstVisit(path):
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return r.read(path, f, info.Size())
}

func (r *fileReader) readDir(path string) error {
	if !r.firstVisit(path) {
		return nil
	}
	children, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, child := range children {
		if strings.HasPrefix(child.Name(), ".") {
			continue
		}
		if err := r.readPath(filepath.Join(path, child.Name()), false); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) firstVisit(path string) bool {
	// A pipe's path may not resolve, and then stands for itself.
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	first := !r.seen[path]
	r.seen[path] = true
	return first
}

// read reads a source whose size is 0 if it is not known.
func (r *fileReader) read(name string, source io.Reader, size int64) error {
	var buffer bytes.Buffer
	if size <= r.left {
		buffer.Grow(int(size) + bytes.MinRead)
		var err error
		if size, err = buffer.ReadFrom(io.LimitReader(source, r.left+1)); err != nil {
			return fmt.Errorf("cannot read %s: %w", name, err)
		}
	}
	if r.left -= size; r.left < 0 {
		return fmt.Errorf("%s: the input is larger than %d MiB; leave out the kinds that planning does not read", name, r.limit>>20)
	}
	text, err := strict.Text(buffer.Bytes())
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// Files joined end to end have a byte order mark at the start of a line.
	for _, lineEnd := range []string{"\r\n", "\r", "\n" + byteOrderMark} {
		if bytes.Contains(text, []byte(lineEnd)) {
			text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
		}
	}
	r.files = append(r.files, file{name, text})
	return nil
}
