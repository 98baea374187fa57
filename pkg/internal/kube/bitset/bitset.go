// Package bitset holds sets of small integers of a known range.
package bitset

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// Set holds integers below the size that it was made with. Operations on two
// sets need sets of one size.
type Set []uint64

// New returns an empty set for integers below size.
func New(size int) Set { return make(Set, (size+63)/64) }

// Add puts i in the set.
func (s Set) Add(i int) { s[i>>6] |= 1 << (i & 63) }

// Remove takes i out of the set.
func (s Set) Remove(i int) { s[i>>6] &^= 1 << (i & 63) }

// Has reports whether i is in the set.
func (s Set) Has(i int) bool { return s[i>>6]&(1<<(i&63)) != 0 }

// Empty reports whether the set has no member.
func (s Set) Empty() bool {
	for _, word := range s {
		if word != 0 {
			return false
		}
	}
	return true
}

// Covers reports whether every member of other is in s.
func (s Set) Covers(other Set) bool {
	for i, word := range other {
		if word&^s[i] != 0 {
			return false
		}
	}
	return true
}

// Intersect removes the members that other lacks.
func (s Set) Intersect(other Set) {
	for i := range s {
		s[i] &= other[i]
	}
}

// All yields the members in increasing order. The current member may be removed.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// AppendKey appends bytes that are equal for equal sets, for use as a map key.
func (s Set) AppendKey(key []byte) []byte {
	for _, word := range s {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	return key
}
