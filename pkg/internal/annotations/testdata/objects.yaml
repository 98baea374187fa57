# The objects from which stored.yaml was written.
pod:
  metadata: {namespace: shop, name: web-1, labels: {app: web}}
  spec:
    priority: 10
    nodeSelector: {team: web}
    tolerations: [{key: dedicated, operator: Exists}]
    containers: [{name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
pool:
  metadata: {name: default, generation: 3}
  status: {nodeClassObservedGeneration: 2}
  spec:
    template:
      metadata: {labels: {team: web}, annotations: {owner: shop}}
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
        requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
        taints: [{key: dedicated, value: web, effect: NoSchedule}]
        startupTaints: [{key: cni, effect: NoExecute}]
        expireAfter: 720h
        terminationGracePeriod: 90m
class:
  metadata: {name: default}
  spec:
    role: node
    context: shop
    userData: echo hello
    tags: {team: web}
    detailedMonitoring: true
    associatePublicIPAddress: false
    instanceStorePolicy: RAID0
    amiSelectorTerms: [{alias: al2023@latest}]
    subnetSelectorTerms: [{id: subnet-1}]
    securityGroupSelectorTerms: [{id: sg-1}]
    metadataOptions: {httpEndpoint: enabled, httpProtocolIPv6: disabled, httpPutResponseHopLimit: 1, httpTokens: required}
    blockDeviceMappings:
      - {deviceName: /dev/xvda, rootVolume: true, ebs: {volumeSize: 100Gi, volumeType: gp3, iops: 3000, throughput: 125, encrypted: true, deleteOnTermination: true}}
    kubelet:
      maxPods: 58
      clusterDNS: [10.100.0.10]
      kubeReserved: {cpu: 100m}
      systemReserved: {memory: 100Mi}
      evictionHard: {memory.available: 5%}
      evictionSoft: {memory.available: 10%}
      evictionSoftGracePeriod: {memory.available: 1m}
      cpuCFSQuota: false
