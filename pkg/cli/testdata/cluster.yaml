# Three m5.xlarge. One is kept by a PodDisruptionBudget, and the others can merge.
# Every value that a snapshot must leave out contains the word "private".
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default, annotations: {example.com/note: private}}
spec:
  role: private-role
  userData: echo private
  tags: {owner: private}
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {name: private}}]
  securityGroupSelectorTerms: [{tags: {name: private}}]
  kubelet: {maxPods: 20}
status:
  conditions: [{type: Ready, status: "True", reason: Ready, message: private, observedGeneration: 1, lastTransitionTime: "2026-01-15T11:00:00Z"}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidateAfter: 0s, budgets: [{nodes: "100%"}]}
  template:
    metadata: {annotations: {example.com/note: private}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: Never
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.xlarge]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: v1
kind: List
items:
  - &node
    apiVersion: v1
    kind: Node
    metadata:
      name: one
      labels: &labels {node.kubernetes.io/instance-type: m5.xlarge, topology.kubernetes.io/zone: us-west-2a, karpenter.sh/capacity-type: on-demand,
        karpenter.sh/nodepool: general, karpenter.sh/registered: "true", karpenter.sh/initialized: "true"}
    status:
      allocatable: &room {cpu: "4", memory: 14Gi, pods: "20"}
      capacity: *room
      conditions: [{type: Ready, status: "True", message: private}]
      addresses: [{type: Hostname, address: private}]
  - {<<: *node, metadata: {name: two, labels: *labels}}
  - {<<: *node, metadata: {name: three, labels: {<<: *labels, topology.kubernetes.io/zone: us-west-2b}}}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: web-1
      namespace: default
      labels: {app: web}
      annotations: {example.com/token: private}
      ownerReferences: &owner [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec:
      nodeName: one
      containers:
        - &container
          name: main
          image: web:1
          command: [private]
          args: [--password=private]
          env: [{name: PASSWORD, value: private}]
          envFrom: [{secretRef: {name: private}}]
          livenessProbe: {httpGet: {path: /private, port: 80}}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
      initContainers: [{name: init, image: "web:1", command: [private], env: [{name: PASSWORD, value: private}]}]
      volumes: [{name: key, secret: {secretName: private}}, {name: host, hostPath: {path: /private}}]
    status: &running {phase: Running, message: private, conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-2, namespace: default, labels: {app: web}, ownerReferences: *owner}
    spec: {nodeName: two, containers: [*container], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-db, namespace: default, labels: {app: db}, ownerReferences: *owner}
    spec: {nodeName: three, containers: [{<<: *container, resources: {requests: {cpu: 3500m}}}]}
    status: *running
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-waiting, namespace: default}
    spec: {nodeSelector: {topology.kubernetes.io/zone: us-west-2c}, containers: [*container]}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent, namespace: default}
    spec:
      selector: {matchLabels: {app: agent}}
      template:
        metadata: {labels: {app: agent}}
        spec: {containers: [{<<: *container, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: default}
spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: ebs.csi.aws.com, volumeHandle: private, volumeAttributes: {key: private}}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [us-west-2a]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: default}
spec: {volumeName: data, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
status: {phase: Bound}
---
apiVersion: v1
kind: Secret
metadata: {name: private, namespace: default}
stringData: {password: private}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: policy, namespace: default}
data:
  other: private
  policy.yaml: |
    # A private comment.
    apiVersion: descheduler/v1alpha2
    kind: DeschedulerPolicy
    metricsProviders: [{source: Prometheus, prometheus: {url: "https://private.invalid"}}]
    profiles:
      - {name: main, pluginConfig: [{name: RemovePodsViolatingNodeTaints}], plugins: {deschedule: {enabled: [RemovePodsViolatingNodeTaints]}}}
