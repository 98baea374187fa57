# The pools of the shop.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  disruption:
    consolidationPolicy: WhenEmptyOrUnderutilized # saves the most
    budgets:
      - nodes: "20%"
    consolidateAfter: 0s
  limits: {cpu: 100}
  template:
    metadata:
      annotations:
        karpenter.sh/do-not-disrupt: "true"
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        name: default
        kind: EC2NodeClass
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      # A week, for patches.
      expireAfter: 168h
---
# Source: dense.yaml
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: dense
spec:
  template:
    spec:
      nodeClassRef: {name: default-dense, group: karpenter.k8s.aws, kind: EC2NodeClass}
      requirements: []
---
apiVersion: karpenter.k8s.aws/v1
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
  amiSelectorTerms:
    - alias: al2@latest
  metadataOptions:
    httpPutResponseHopLimit: 2
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default-dense
spec:
  amiFamily: AL2
  role: node
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  userData: |
    #!/bin/bash
    echo "hello"
  amiSelectorTerms:
    - alias: al2@latest
  metadataOptions:
    httpPutResponseHopLimit: 2
  kubelet:
    maxPods: 200 # prefix delegation is on
---
apiVersion:   v1
kind: ConfigMap    # spacing stays
metadata: {name: notes, namespace: default, annotations: {karpenter.sh/do-not-evict: "true"}}
# The end.
