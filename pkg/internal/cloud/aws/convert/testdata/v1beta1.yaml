# The pools of the shop.
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata:
  name: general
spec:
  disruption:
    consolidationPolicy: WhenUnderutilized # saves the most
    # A week, for patches.
    expireAfter: 168h
    budgets:
      - nodes: "20%"
  limits: {cpu: 100}
  template:
    metadata:
      annotations:
        karpenter.sh/do-not-consolidate: "true"
    spec:
      nodeClassRef:
        apiVersion: karpenter.k8s.aws/v1beta1
        name: default
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
---
# Source: dense.yaml
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata:
  name: dense
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      requirements: []
      kubelet:
        maxPods: 200 # prefix delegation is on
---
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata:
  name: default
spec:
  amiFamily: AL2
  role: node
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  userData: |
    #!/bin/bash
    echo "hello"
---
apiVersion:   v1
kind: ConfigMap    # spacing stays
metadata: {name: notes, namespace: default, annotations: {karpenter.sh/do-not-evict: "true"}}
# The end.
