{{- $name := include "stowage.fullname" . }}
{{- $lease := include "stowage.setting" (list . "LEADER_ELECTION_NAME") | default "karpenter-leader-election" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "stowage.metadata" (list . dict) | nindent 2 }}
rules:
  # What planning reads.
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeoverlays, nodepools]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list, watch]
  {{- if include "stowage.gate" (list . "CapacityBuffer") }}
  # What a buffer refers to.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  {{- end }}
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
  # When the cache is behind.
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  {{- with .Values.deschedulerPolicy }}
  # To resolve a priority threshold that names a class.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get]
  {{- $measured := dig "metricsCollector" "enabled" false . }}
  {{- range .metricsProviders }}
  {{- $measured = or $measured (eq (toString .source) "KubernetesMetrics") }}
  {{- end }}
  {{- if $measured }}
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
  {{- end }}
  {{- if not (include "stowage.shadow" .) }}
  # To stand by while a controller leads in another namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote $lease }}]
    verbs: [list]
  # Hash annotations, the class's finalizer, and status.
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status, nodeoverlays/status, nodepools, nodepools/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses, ec2nodeclasses/status]
    verbs: [patch]
  # The life of a node.
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Only when a node's terminationGracePeriod runs out, for the last pods of a drained node, and for a DaemonSet's pod that waits for a node that is gone.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- if include "stowage.patchesPods" . }}
  # Only to add the toleration of a reserved node, to start a pod's successor first, and to lower a deletion cost. The admission policy enforces that.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- with .Values.additionalClusterRoleRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  {{- include "stowage.metadata" (list . dict) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "stowage.serviceAccountName" . }}
    namespace: {{ .Release.Namespace }}
---
{{- include "stowage.grant" (list . (printf "%s-dns" $name) "kube-system" (dict "apiGroups" (list "") "resources" (list "services") "resourceNames" (list "kube-dns") "verbs" (list "get"))) }}
{{- if not (include "stowage.shadow" .) }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $hold := merge (dict "resourceNames" (list $lease) "verbs" (list "get" "update")) $leases }}
{{- /* RBAC cannot limit a create to one name. */}}
{{- $create := merge (dict "verbs" (list "create")) $leases }}
---
{{- include "stowage.grant" (list . $name (include "stowage.setting" (list . "LEADER_ELECTION_NAMESPACE")) $hold $create) }}
{{- end }}
