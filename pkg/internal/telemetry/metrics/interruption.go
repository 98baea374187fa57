package metrics

// Karpenter's metrics of interruptions.
var (
	MessagesReceived    = counter("karpenter_interruption_received_messages_total", "Messages taken from the interruption queue.", "message_type")
	MessagesDeleted     = counter("karpenter_interruption_deleted_messages_total", "Messages deleted from the interruption queue.").WithLabelValues()
	MessageQueueSeconds = histogram("karpenter_interruption_message_queue_duration_seconds", "Time that a message waited in the queue.", callBuckets).WithLabelValues()
	InstancesUnhealthy  = counter("karpenter_interruption_instance_status_unhealthy_total", "Instances given up for a failed status check or scheduled maintenance.", "category")
)
