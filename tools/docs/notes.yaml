# What the references add to a flag's or a metric's own description, in Markdown.

INTERRUPTION_QUEUE: See [the queue](../disruption.md#interruptions).
ENABLE_ZONAL_SHIFT: See [zonal shift](../disruption.md#zonal-shift).
DISABLE_RESERVATIONS: No pod is then patched. See [reserved nodes](../provisioning.md#reserved-nodes).
EXPIRY_GRACE_PERIOD: Never longer than its `expireAfter`.
FEATURE_GATES: >-
  `SpotToSpotConsolidation=true` lets a spot node be replaced by a cheaper one. `NodeRepair=true` turns on [repair](../disruption.md#node-repair).
  `ReservedCapacity=false` turns off [capacity reservations](../aws.md#capacity-reservations).
  The others turn on [static pools](../provisioning.md#static-pools), [overlays](../provisioning.md#overlays) and [buffers](../provisioning.md#buffers).
REPLACE_NODES_FOR_DAEMONSETS: See [disruption](../disruption.md#a-daemonset-that-does-not-fit).
NODE_REPAIR_CONDITIONS: See [repair](../disruption.md#node-repair).
DESCHEDULER_POLICY: The chart makes it from the value. See [the policy](../rebalancing.md#the-policy).
LEADER_ELECTION_NAME: The chart's roles allow only this Lease. Stowage stands by while one of this name is held in any other namespace.
LEADER_ELECTION_NAMESPACE: Required outside a cluster.
HEALTH_PROBE_PORT: "`/readyz` passes once the caches are full."
MEMORY_LIMIT: Go's garbage collector aims at 90% of it, less 48 MiB. The chart takes it from `controller.resources`.
SHADOW_MODE: See [switching](../install.md#2-try-shadow-mode).
LOG_LEVEL: Logs are JSON.

stowage_blocked_nodes: "`cause` is as in a plan's `blocked`, `BackOff` after a roll-back, `ZonalShift`, `Adopted` or `Paused`."
stowage_launches_total: "`result` is `success` or `failure`."
stowage_loop_last_success_timestamp_seconds: "`loop` is `provisioning`, `disruption` or `shadow`."
stowage_moves_total: "`outcome` is `completed`, `forced` (deleted with pods left) or `rolled_back`."
stowage_planned_pods_bound_total: "`node` is `planned` or `other`."
stowage_reservations_ended_total: "`outcome` is `fulfilled`, `timed_out` or `abandoned`."
stowage_shadow_nodes: &shadow See [switching](../install.md#2-try-shadow-mode).
stowage_shadow_pods: *shadow
stowage_toleration_patches_total: "`result` is `added`, `retried` or `refused`."

karpenter_nodeclaims_disrupted_total: >-
  For an [interruption](../disruption.md#interruptions), `reason` is the message's type, `scheduled_change` for scheduled maintenance, or
  `instance_status_failure`.
karpenter_nodes_allocatable: Its labels are `node_name`, `phase`, `managed`, `resource_type` and each well-known label of the node.
karpenter_nodes_system_overhead: &node-labels Its labels are those of `karpenter_nodes_allocatable`.
karpenter_nodes_total_daemon_limits: *node-labels
karpenter_nodes_total_daemon_requests: *node-labels
karpenter_nodes_total_pod_limits: *node-labels
karpenter_nodes_total_pod_requests: *node-labels
karpenter_voluntary_disruption_consolidation_timeouts_total: "`consolidation_type` is always `multi`."
karpenter_voluntary_disruption_decision_evaluation_duration_seconds: Both labels are empty, as one round covers all.

operator_<kind>_status_condition_count: &condition-labels Its labels are `name`, `namespace`, `type`, `status` and `reason`.
operator_<kind>_status_condition_current_status_seconds: *condition-labels

descheduler_pods_evicted_total: "`result` is `success`, `error` or `dry_run`."
