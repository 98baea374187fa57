{{- if include "stowage.limitsPodPatches" . }}
{{- $name := printf "%s-pod-patches" (include "stowage.fullname" .) }}
# RBAC cannot limit a patch to one field, and the right to patch a pod includes its image.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  {{- include "stowage.metadata" (list . dict) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "stowage.serviceAccountName" . }}'
  variables:
    - name: before
      expression: oldObject.spec.?tolerations.orValue([])
    - name: after
      expression: object.spec.?tolerations.orValue([])
  validations:
    {{- /* Every field is compared, so that one which Kubernetes makes mutable later is covered. */}}
    {{- range $part, $free := dict "spec" (list "tolerations") "metadata" (list "generation" "managedFields" "resourceVersion" "labels" "annotations" "ownerReferences") }}
    - message: Stowage may only add a toleration, start a successor or lower a deletion cost, and this changes more of the pod's {{ $part }}
      reason: Forbidden
      expression: >-
        [dyn(object.{{ $part }}), dyn(oldObject.{{ $part }})].all(side, side.all(field, field in {{ toJson $free }} ||
          field in dyn(object.{{ $part }}) && field in dyn(oldObject.{{ $part }}) &&
          dyn(object.{{ $part }})[field] == dyn(oldObject.{{ $part }})[field]))
    {{- end }}
    {{- range $part, $free := dict "labels" (list "pod-template-hash") "annotations" (list "stowage.sh/surge" "stowage.sh/surge-failed" "stowage.sh/deletion-cost" "controller.kubernetes.io/pod-deletion-cost") }}
    - message: Of a pod's {{ $part }}, Stowage may only change {{ join " and " $free }}
      reason: Forbidden
      expression: >-
        [object, oldObject].all(side, side.metadata.?{{ $part }}.orValue({}).all(key, key in {{ toJson $free }} ||
          object.metadata.?{{ $part }}[?key] == oldObject.metadata.?{{ $part }}[?key]))
    {{- end }}
    - message: Stowage may not change a pod's owners, or take it from any but a ReplicaSet
      reason: Forbidden
      expression: >-
        [[object, oldObject], [oldObject, object]].all(sides, sides[0].metadata.?ownerReferences.orValue([]).all(owner,
          sides[1].metadata.?ownerReferences.orValue([]).exists(other, other == owner ||
            other.uid == owner.uid && other.name == owner.name && other.apiVersion == owner.apiVersion &&
            other.kind == 'ReplicaSet' && owner.kind == 'ReplicaSet')))
    - message: Stowage may not change a toleration that the pod has
      reason: Forbidden
      expression: variables.before.all(t, t in variables.after)
    - message: Stowage may only add the toleration stowage.sh/reserved=<claim>:NoSchedule
      reason: Forbidden
      expression: >-
        variables.after.all(t, t in variables.before ||
          t.?key.orValue('') == 'stowage.sh/reserved' && t.?operator.orValue('') == 'Equal' && t.?effect.orValue('') == 'NoSchedule')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  {{- include "stowage.metadata" (list . dict) | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
