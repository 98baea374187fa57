// Package message keeps a problem and its fix apart until an event, a condition or a
// plan needs them as one sentence.
package message

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
)

// maxLength is the longest sentence, in bytes.
const maxLength = 256

const ellipsis = "..."

// Message says what is wrong and, if Fix is set, what to do about it.
type Message struct {
	Problem, Fix string
	// Key is set if Problem has figures that move while its cause stays. It is equal for
	// messages that differ only in those.
	Key string
}

// Newf returns a message without a fix.
func Newf(format string, args ...any) Message { return Message{Problem: fmt.Sprintf(format, args...)} }

// Fixf returns the message with a fix.
func (m Message) Fixf(format string, args ...any) Message {
	m.Fix = fmt.Sprintf(format, args...)
	return m
}

// Prefixf returns the message with some words before its problem.
func (m Message) Prefixf(format string, args ...any) Message {
	m.Problem = fmt.Sprintf(format, args...) + m.Problem
	return m
}

// Whole returns "problem; fix", however long it is.
func (m Message) Whole() string {
	if m.Fix == "" {
		return m.Problem
	}
	return m.Problem + "; " + m.Fix
}

// String returns "problem; fix" in at most 256 bytes. Long words give way first, as they
// are names, and then the end of the problem.
func (m Message) String() string {
	const shortest = 24
	sentence, fixWords := m.Whole(), lo.Ternary(m.Fix == "", 0, strings.Count(m.Fix, " ")+1)
	words := strings.Split(sentence, " ")
	for excess := len(sentence) - maxLength; excess > 0; {
		longest := slices.Index(words, slices.MaxFunc(words, func(a, b string) int { return len(a) - len(b) }))
		word := words[longest]
		if len(word) <= shortest {
			end := ellipsis
			if fix := strings.Join(words[len(words)-fixWords:], " "); fix != "" && len(fix) < maxLength/2 {
				end += "; " + fix
			}
			return strings.ToValidUTF8(strings.Join(words, " ")[:maxLength-len(end)], "") + end
		}
		keep := max(shortest, len(word)-excess, len(word)/2) - len(ellipsis)
		words[longest] = strings.ToValidUTF8(word[:keep-keep/2]+ellipsis+word[len(word)-keep/2:], "")
		excess -= len(word) - len(words[longest])
	}
	return strings.Join(words, " ")
}
