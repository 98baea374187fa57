package cli

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"golang.org/x/term"
)

// The SGR codes in use.
const (
	bold = "1"
	red  = "1;31"
)

// isTerminal reports whether w is a terminal that understands escape sequences.
func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// paint colours text that is meant for w, where that is wanted.
func paint(w io.Writer, code, text string) string {
	if !isTerminal(w) || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// withProgress runs work. If w is a terminal, it shows on one line what work says that it is
// doing, and clears the line at the end. It writes only on a change, so it leaves alone a
// credential plugin's prompt or what is being typed at standard input.
func withProgress(w io.Writer, work func(tell func(doing string)) error) error {
	const interval, clearLine = 500 * time.Millisecond, "\r\x1b[K"
	var latest atomic.Pointer[string]
	tell := func(doing string) { latest.Store(&doing) }
	if !isTerminal(w) {
		return work(tell)
	}
	done, ticks := make(chan error), time.Tick(interval)
	go func() { done <- work(tell) }()
	for shown := ""; ; {
		select {
		case err := <-done:
			if shown != "" {
				_, _ = io.WriteString(w, clearLine)
			}
			return err
		case <-ticks:
			if doing := lo.FromPtr(latest.Load()); doing != shown {
				shown = doing
				_, _ = fmt.Fprintf(w, "%s%s...", clearLine, printable(doing))
			}
		}
	}
}
