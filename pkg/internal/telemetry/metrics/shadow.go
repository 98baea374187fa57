package metrics

// What shadow mode's last round found. Each is a gauge, as a decision that nobody
// carries out is made again in every round.
var (
	ShadowNodes          = gauge("stowage_shadow_nodes", "Nodes that would be launched or removed now.", "action", "reason")
	ShadowPods           = gauge("stowage_shadow_pods", "Pods that would be evicted now, or for which there is no place.", "action", "reason")
	ShadowDriftedNodes   = gauge("stowage_shadow_drifted_nodes", "Nodes that would count as drifted, and do not for Karpenter.")
	ShadowUnreadyClasses = gauge("stowage_shadow_unready_nodeclasses", "EC2NodeClasses from which nothing could be launched.")
	ShadowLaunchCost     = gauge("stowage_shadow_launch_cost_dollars_per_hour", "Price of the nodes that would be launched for pending pods.")
	ShadowSaving         = gauge("stowage_shadow_saving_dollars_per_hour", "What the consolidations that budgets allow now would save.")
)
