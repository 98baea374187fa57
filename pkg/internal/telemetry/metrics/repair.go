package metrics

// UnrepairedNodes is set by node repair.
var UnrepairedNodes = gauge("stowage_unrepaired_nodes", "Nodes that are due for repair and are left in place.", "nodepool", "cause")
