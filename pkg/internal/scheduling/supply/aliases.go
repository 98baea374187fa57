package supply

import "github.com/stowage-sh/stowage/pkg/internal/model"

// Source is NodePool.
type Source = NodePool

// Source is NodePool.
func (s *Supply) Source(pool *model.Pool) *NodePool { return s.NodePool(pool) }

// Lack is Shortage.
func (o *Offer) Lack() string { return o.Shortage() }
