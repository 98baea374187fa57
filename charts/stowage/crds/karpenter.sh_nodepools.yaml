---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.nodeClassRef.name
      name: NodeClass
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .status.resources.cpu
      name: CPU
      priority: 1
      type: string
    - jsonPath: .status.resources.memory
      name: Memory
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: NodePool says which nodes may be launched, and when they may
          be disrupted.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodePoolSpec describes the nodes of a pool.
            properties:
              disruption:
                default:
                  consolidateAfter: 0s
                description: Disruption says when the pool's nodes may be removed
                  or replaced.
                properties:
                  budgets:
                    default:
                    - nodes: 10%
                    description: |-
                      Budgets cap how many nodes are disrupted at once. The smallest active budget
                      applies, and an empty list sets no cap.
                    items:
                      description: Budget caps how many of a pool's nodes are disrupted
                        at once.
                      properties:
                        duration:
                          description: Duration is how long the budget stays active,
                            in hours and minutes.
                          pattern: ^([0-9]+h([0-9]+m)?|[0-9]+m)(0s)?$
                          type: string
                        nodes:
                          default: 10%
                          description: Nodes is a count, or a percentage of the pool's
                            nodes that is rounded up.
                          pattern: ^([0-9]+|(100|[0-9]{1,2})%)$
                          type: string
                        reasons:
                          description: Reasons are the disruptions that the budget
                            caps. Without them it caps all.
                          items:
                            description: DisruptionReason is why a node is disrupted.
                            enum:
                            - Underutilized
                            - Empty
                            - Drifted
                            type: string
                          maxItems: 50
                          type: array
                        schedule:
                          description: |-
                            Schedule says when the budget becomes active, as five cron fields in UTC or
                            a name such as @daily. Without it the budget is always active.
                          pattern: ^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|\s*\S+(\s+\S+){4,}\s*)$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: schedule and duration must be set together
                        rule: has(self.schedule) == has(self.duration)
                    maxItems: 50
                    type: array
                  consolidateAfter:
                    description: |-
                      ConsolidateAfter is how long a node must go without a pod coming or leaving
                      before it is consolidated, or Never.
                    pattern: ^(([0-9]+[smh])+|Never)$
                    type: string
                  consolidationPolicy:
                    default: WhenEmptyOrUnderutilized
                    description: ConsolidationPolicy says which nodes may be consolidated.
                    enum:
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    - Balanced
                    type: string
                required:
                - consolidateAfter
                type: object
              limits:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  Limits caps the summed capacity of the pool's nodes. The resource "nodes"
                  caps their number.
                type: object
              replicas:
                description: |-
                  Replicas makes the pool static: it keeps this many nodes, and never launches
                  one for a pod. It needs the feature gate StaticCapacity.
                format: int64
                minimum: 0
                type: integer
              template:
                description: Template is what the pool's NodeClaims are made from.
                properties:
                  metadata:
                    description: TemplateMetadata is put on each NodeClaim and Node
                      of a pool.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations are put on every node.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels are put on every node, where pods may
                          select them.
                        maxProperties: 100
                        type: object
                        x-kubernetes-validations:
                        - message: a label's value may have at most 63 characters
                          rule: self.all(k, size(self[k]) <= 63)
                        - message: kubernetes.io/hostname is restricted
                          rule: '!(''kubernetes.io/hostname'' in self)'
                        - message: a NodePool may not set karpenter.sh/nodepool
                          rule: '!(''karpenter.sh/nodepool'' in self)'
                        - message: the domain karpenter.sh is restricted to its well-known
                            labels
                          rule: self.all(k, k in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool']
                            || !k.matches('^([^/]*[.])?karpenter[.]sh(/|$)'))
                        - message: the domain karpenter.k8s.aws is restricted to its
                            well-known labels
                          rule: self.all(k, !k.matches('^([^/]*[.])?karpenter[.]k8s[.]aws(/|$)')
                            || k.matches('^karpenter[.]k8s[.]aws/(ec2nodeclass|instance-(family|size|category|generation|cpu|memory|local-nvme|cpu-manufacturer|cpu-sustained-clock-speed-mhz|hypervisor|encryption-in-transit-supported|capability-flex|network-bandwidth|ebs-bandwidth|gpu-(name|manufacturer|count|memory)|accelerator-(name|manufacturer|count)|tenancy)|capacity-reservation-(id|type|interruptible)|placement-group-(id|partition))$'))
                    type: object
                  spec:
                    description: NodeClaimTemplateSpec is the part of a NodeClaim's
                      spec that its pool decides.
                    properties:
                      expireAfter:
                        default: 720h
                        description: ExpireAfter is the age at which the node is replaced,
                          or Never.
                        pattern: ^(([0-9]+[smh])+|Never)$
                        type: string
                      nodeClassRef:
                        description: NodeClassRef names the provider's settings for
                          the node.
                        properties:
                          group:
                            description: Group is the API group, without a version.
                            minLength: 1
                            pattern: ^[^/]*$
                            type: string
                          kind:
                            minLength: 1
                            type: string
                          name:
                            minLength: 1
                            type: string
                        required:
                        - group
                        - kind
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: group is immutable
                          rule: self.group == oldSelf.group
                        - message: kind is immutable
                          rule: self.kind == oldSelf.kind
                      requirements:
                        description: |-
                          Requirements limit the labels of the node, and so its type, zone and
                          capacity type. The list may be empty, but not absent.
                        items:
                          description: Requirement limits the values that one label
                            of a node may have.
                          properties:
                            key:
                              description: Key is the label that the requirement applies
                                to.
                              maxLength: 316
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: kubernetes.io/hostname is restricted
                                rule: self != 'kubernetes.io/hostname'
                              - message: the domain karpenter.sh is restricted to
                                  its well-known labels
                                rule: self in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool']
                                  || !self.matches('^([^/]*[.])?karpenter[.]sh(/|$)')
                              - message: the domain karpenter.k8s.aws is restricted
                                  to its well-known labels
                                rule: '!self.matches(''^([^/]*[.])?karpenter[.]k8s[.]aws(/|$)'')
                                  || self.matches(''^karpenter[.]k8s[.]aws/(ec2nodeclass|instance-(family|size|category|generation|cpu|memory|local-nvme|cpu-manufacturer|cpu-sustained-clock-speed-mhz|hypervisor|encryption-in-transit-supported|capability-flex|network-bandwidth|ebs-bandwidth|gpu-(name|manufacturer|count|memory)|accelerator-(name|manufacturer|count)|tenancy)|capacity-reservation-(id|type|interruptible)|placement-group-(id|partition))$'')'
                            minValues:
                              description: |-
                                MinValues is how many distinct values of the label the instance types of a
                                launch must span.
                              maximum: 50
                              minimum: 1
                              type: integer
                            operator:
                              description: Operator relates the label to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              - Gt
                              - Lt
                              - Gte
                              - Lte
                              type: string
                            values:
                              description: |-
                                Values are the operands: a set for In and NotIn, and one integer for a
                                comparison.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: operator In needs at least one value
                            rule: self.operator != 'In' || (has(self.values) && size(self.values)
                              > 0)
                          - message: operator In needs at least minValues values
                            rule: self.operator != 'In' || !has(self.minValues) ||
                              (has(self.values) && size(self.values) >= self.minValues)
                          - message: operators Gt, Lt, Gte and Lte need exactly one
                              value, an integer of 0 or more
                            rule: '!(self.operator in [''Gt'', ''Lt'', ''Gte'', ''Lte''])
                              || (has(self.values) && size(self.values) == 1 && int(self.values[0])
                              >= 0)'
                        maxItems: 100
                        type: array
                        x-kubernetes-validations:
                        - message: a NodePool may not set karpenter.sh/nodepool
                          rule: self.all(r, r.key != 'karpenter.sh/nodepool')
                      startupTaints:
                        description: |-
                          StartupTaints are on the node until something else removes them. Pods need
                          not tolerate them to get a node.
                        items:
                          description: |-
                            The node this Taint is attached to has the "effect" on
                            any pod that does not tolerate the Taint.
                          properties:
                            effect:
                              description: |-
                                Required. The effect of the taint on pods
                                that do not tolerate the taint.
                                Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to
                                a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which
                                the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint
                                key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                          x-kubernetes-validations:
                          - message: a taint needs a key
                            rule: self.key != ''
                          - message: effect must be NoSchedule, PreferNoSchedule or
                              NoExecute
                            rule: self.effect in ['NoSchedule', 'PreferNoSchedule',
                              'NoExecute']
                        type: array
                      taints:
                        description: Taints stay on the node, and pods must tolerate
                          them.
                        items:
                          description: |-
                            The node this Taint is attached to has the "effect" on
                            any pod that does not tolerate the Taint.
                          properties:
                            effect:
                              description: |-
                                Required. The effect of the taint on pods
                                that do not tolerate the taint.
                                Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to
                                a node.
                              type: string
                            timeAdded:
                              description: TimeAdded represents the time at which
                                the taint was added.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint
                                key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                          x-kubernetes-validations:
                          - message: a taint needs a key
                            rule: self.key != ''
                          - message: effect must be NoSchedule, PreferNoSchedule or
                              NoExecute
                            rule: self.effect in ['NoSchedule', 'PreferNoSchedule',
                              'NoExecute']
                        type: array
                      terminationGracePeriod:
                        description: |-
                          TerminationGracePeriod is the longest that a drain may take. When it ends,
                          pods are deleted despite PodDisruptionBudgets and do-not-disrupt. Without it
                          a drain has no deadline.
                        pattern: ^([0-9]+[smh])+$
                        type: string
                    required:
                    - nodeClassRef
                    - requirements
                    type: object
                required:
                - spec
                type: object
              weight:
                description: |-
                  Weight ranks the pools that could take a pod, highest first and before
                  price. A pool without one ranks as 0.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
            required:
            - template
            type: object
            x-kubernetes-validations:
            - message: replicas cannot be added or removed; create another NodePool
              rule: has(self.replicas) == has(oldSelf.replicas)
            - message: a NodePool with replicas cannot have a weight
              rule: '!has(self.replicas) || !has(self.weight)'
            - message: a NodePool with replicas can limit only nodes
              rule: '!has(self.replicas) || !has(self.limits) || size(self.limits)
                == (''nodes'' in self.limits ? 1 : 0)'
          status:
            description: NodePoolStatus is the state of a pool and its nodes.
            properties:
              conditions:
                description: |-
                  Conditions include Ready, which depends on ValidationSucceeded and
                  NodeClassReady.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeClassObservedGeneration:
                description: |-
                  NodeClassObservedGeneration is the generation of the class that the
                  conditions describe.
                format: int64
                type: integer
              nodes:
                default: 0
                description: Nodes is the number of the pool's nodes.
                format: int64
                type: integer
              resources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Resources is the summed capacity of the pool's nodes.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.nodes
      status: {}
