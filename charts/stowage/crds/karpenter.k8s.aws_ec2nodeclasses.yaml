---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  names:
    categories:
    - karpenter
    kind: EC2NodeClass
    listKind: EC2NodeClassList
    plural: ec2nodeclasses
    shortNames:
    - ec2nc
    - ec2ncs
    singular: ec2nodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.role
      name: Role
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          EC2NodeClass holds the AWS settings of nodes: network, image, identity, disks
          and kubelet.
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
            description: |-
              EC2NodeClassSpec holds the AWS settings of nodes. In each list of selector
              terms, a resource is selected if it matches every field of any one term.
            properties:
              amiFamily:
                description: |-
                  AMIFamily decides the form of the user data and the default disks. It
                  defaults to the family of the alias.
                enum:
                - AL2
                - AL2023
                - Bottlerocket
                - Custom
                - Windows2019
                - Windows2022
                - Windows2025
                maxLength: 30
                type: string
              amiSelectorTerms:
                description: AMISelectorTerms select the images that nodes may boot.
                items:
                  description: AMISelectorTerm selects images.
                  properties:
                    alias:
                      description: |-
                        Alias selects the EKS images of a family, as family@version. An example is
                        al2023@latest.
                      maxLength: 30
                      type: string
                      x-kubernetes-validations:
                      - message: an alias is family@version, with the family al2,
                          al2023, bottlerocket, windows2019, windows2022 or windows2025
                        rule: self.matches('^(al2|al2023|bottlerocket|windows2019|windows2022|windows2025)@.+$')
                      - message: a Windows alias can only have the version latest
                        rule: '!self.startsWith(''windows'') || self.endsWith(''@latest'')'
                    id:
                      pattern: ^ami-[0-9a-z]+$
                      type: string
                    name:
                      description: Name is the image's name, and may hold wildcards.
                      type: string
                    owner:
                      description: |-
                        Owner is an account ID, self, amazon or aws-marketplace. A term with a name
                        and no owner searches self and amazon.
                      type: string
                    ssmParameter:
                      description: SSMParameter names a parameter that holds an image's
                        ID.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all match. The value "*" matches any
                        value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag's key and value may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs an alias, an id, a name, tags or an ssmParameter
                    rule: has(self.alias) || has(self.id) || has(self.name) || has(self.tags)
                      || has(self.ssmParameter)
                  - message: id excludes alias, name, tags and owner
                    rule: '!has(self.id) || !(has(self.alias) || has(self.name) ||
                      has(self.tags) || has(self.owner))'
                  - message: alias excludes id, name, tags and owner
                    rule: '!has(self.alias) || !(has(self.id) || has(self.name) ||
                      has(self.tags) || has(self.owner))'
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: an alias must be the only term
                  rule: size(self) == 1 || !self.exists(t, has(t.alias))
              associatePublicIPAddress:
                description: AssociatePublicIPAddress overrides the subnet's setting.
                type: boolean
              blockDeviceMappings:
                description: BlockDeviceMappings replace the default disks of the
                  family.
                items:
                  description: BlockDeviceMapping attaches one EBS volume at launch.
                  properties:
                    deviceName:
                      description: DeviceName is a name such as /dev/xvda.
                      type: string
                    ebs:
                      description: BlockDevice describes an EBS volume.
                      properties:
                        deleteOnTermination:
                          type: boolean
                        encrypted:
                          type: boolean
                        iops:
                          format: int64
                          type: integer
                        kmsKeyID:
                          description: KMSKeyID names the key that encrypts the volume.
                          type: string
                        snapshotID:
                          description: SnapshotID names the snapshot that the volume
                            starts from.
                          type: string
                        throughput:
                          description: Throughput is in MiB/s.
                          format: int64
                          type: integer
                        volumeInitializationRate:
                          description: VolumeInitializationRate is how fast the snapshot
                            is read, in MiB/s.
                          format: int32
                          maximum: 300
                          minimum: 100
                          type: integer
                        volumeSize:
                          description: VolumeSize is a whole number of Gi, G, Ti or
                            T, up to 64T.
                          maxLength: 7
                          pattern: ^[1-9][0-9]*[GT]i?$
                          type: string
                          x-kubernetes-validations:
                          - message: a volume may have at most 64T
                            rule: 'int(self.find(''^[0-9]+'')) <= (self.endsWith(''Gi'')
                              ? 59604 : self.endsWith(''G'') ? 64000 : self.endsWith(''Ti'')
                              ? 58 : 64)'
                        volumeType:
                          enum:
                          - standard
                          - io1
                          - io2
                          - gp2
                          - gp3
                          - sc1
                          - st1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: a volume needs a volumeSize or a snapshotID
                        rule: has(self.volumeSize) || has(self.snapshotID)
                      - message: volumeInitializationRate needs a snapshotID
                        rule: '!has(self.volumeInitializationRate) || (has(self.snapshotID)
                          && size(self.snapshotID) > 0)'
                    rootVolume:
                      description: |-
                        RootVolume marks the volume that holds the kubelet's root directory, and so
                        the node's ephemeral storage.
                      type: boolean
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-validations:
                - message: only one mapping may be the rootVolume
                  rule: size(self.filter(m, has(m.rootVolume) && m.rootVolume)) <=
                    1
              capacityReservationSelectorTerms:
                description: CapacityReservationSelectorTerms select the reservations
                  that nodes may use.
                items:
                  description: CapacityReservationSelectorTerm selects capacity reservations.
                  properties:
                    id:
                      pattern: ^cr-[0-9a-z]+$
                      type: string
                    instanceMatchCriteria:
                      enum:
                      - open
                      - targeted
                      type: string
                    ownerID:
                      description: OwnerID is the account that owns the reservation.
                      pattern: ^[0-9]{12}$
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all match. The value "*" matches any
                        value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag's key and value may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs tags, an id or instanceMatchCriteria
                    rule: has(self.tags) || has(self.id) || has(self.instanceMatchCriteria)
                maxItems: 30
                type: array
                x-kubernetes-validations:
                - message: id must be alone in its term
                  rule: size(self) == 0 || self.exists(t, !has(t.id) || !(has(t.tags)
                    || has(t.ownerID) || has(t.instanceMatchCriteria)))
              connectionTracking:
                description: ConnectionTracking sets idle time-outs, which only Nitro
                  instances have.
                properties:
                  tcpEstablishedTimeout:
                    format: int32
                    maximum: 432000
                    minimum: 60
                    type: integer
                  udpStreamTimeout:
                    format: int32
                    maximum: 180
                    minimum: 60
                    type: integer
                  udpTimeout:
                    format: int32
                    maximum: 60
                    minimum: 30
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: set at least one time-out
                  rule: has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout)
                    || has(self.udpTimeout)
              context:
                description: Context is passed to EC2 CreateFleet.
                type: string
              cpuOptions:
                description: CPUOptions configure the processor.
                properties:
                  nestedVirtualization:
                    enum:
                    - enabled
                    - disabled
                    type: string
                type: object
              detailedMonitoring:
                description: DetailedMonitoring turns on one-minute CloudWatch metrics.
                type: boolean
              instanceProfile:
                description: InstanceProfile is an existing instance profile for the
                  nodes.
                minLength: 1
                type: string
              instanceStorePolicy:
                description: InstanceStorePolicy RAID0 makes local NVMe disks the
                  node's ephemeral storage.
                enum:
                - RAID0
                type: string
              ipPrefixCount:
                description: IPPrefixCount is the number of prefixes that the primary
                  interface starts with.
                format: int32
                minimum: 0
                type: integer
              kubelet:
                description: Kubelet configures the kubelet, and so what a node has
                  room for.
                properties:
                  clusterDNS:
                    description: ClusterDNS lists the addresses of the cluster's DNS
                      servers.
                    items:
                      type: string
                    type: array
                  cpuCFSQuota:
                    description: CPUCFSQuota enforces the CPU limits of containers.
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      type: string
                    description: |-
                      EvictionHard holds, by signal, the quantity or percentage below which pods
                      are evicted at once.
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: the keys are memory.available, pid.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available and imagefs.inodesFree
                      rule: self.all(k, k in ['memory.available', 'pid.available',
                        'nodefs.available', 'nodefs.inodesFree', 'imagefs.available',
                        'imagefs.inodesFree'])
                    - message: a value may not be negative
                      rule: self.all(k, !self[k].startsWith('-'))
                  evictionMaxPodGracePeriod:
                    description: |-
                      EvictionMaxPodGracePeriod caps, in seconds, a pod's own grace period in a
                      soft eviction.
                    format: int32
                    minimum: 0
                    type: integer
                  evictionSoft:
                    additionalProperties:
                      type: string
                    description: |-
                      EvictionSoft holds, by signal, the quantity or percentage below which pods
                      are evicted after a grace period.
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: the keys are memory.available, pid.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available and imagefs.inodesFree
                      rule: self.all(k, k in ['memory.available', 'pid.available',
                        'nodefs.available', 'nodefs.inodesFree', 'imagefs.available',
                        'imagefs.inodesFree'])
                    - message: a value may not be negative
                      rule: self.all(k, !self[k].startsWith('-'))
                  evictionSoftGracePeriod:
                    additionalProperties:
                      type: string
                    description: EvictionSoftGracePeriod holds the grace period of
                      each soft signal.
                    maxProperties: 6
                    type: object
                    x-kubernetes-validations:
                    - message: the keys are memory.available, pid.available, nodefs.available,
                        nodefs.inodesFree, imagefs.available and imagefs.inodesFree
                      rule: self.all(k, k in ['memory.available', 'pid.available',
                        'nodefs.available', 'nodefs.inodesFree', 'imagefs.available',
                        'imagefs.inodesFree'])
                    - message: a value may not be negative
                      rule: self.all(k, !self[k].startsWith('-'))
                    - message: a grace period is a duration such as 1m30s
                      rule: self.all(k, duration(self[k]) >= duration('0s'))
                  imageGCHighThresholdPercent:
                    description: ImageGCHighThresholdPercent is the disk use at which
                      images are deleted.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  imageGCLowThresholdPercent:
                    description: ImageGCLowThresholdPercent is the disk use that deleting
                      images aims for.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  kubeReserved:
                    additionalProperties:
                      type: string
                    description: KubeReserved is set aside for the kubelet and the
                      container runtime.
                    maxProperties: 4
                    type: object
                    x-kubernetes-validations:
                    - message: the keys are cpu, memory, ephemeral-storage and pid
                      rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage',
                        'pid'])
                    - message: a value may not be negative
                      rule: self.all(k, !self[k].startsWith('-'))
                  maxPods:
                    description: MaxPods replaces the limit that the instance's network
                      interfaces give.
                    format: int32
                    minimum: 0
                    type: integer
                  podsPerCore:
                    description: PodsPerCore limits pods by the number of vCPUs. 0
                      sets no limit.
                    format: int32
                    minimum: 0
                    type: integer
                  systemReserved:
                    additionalProperties:
                      type: string
                    description: SystemReserved is set aside for the operating system.
                    maxProperties: 4
                    type: object
                    x-kubernetes-validations:
                    - message: the keys are cpu, memory, ephemeral-storage and pid
                      rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage',
                        'pid'])
                    - message: a value may not be negative
                      rule: self.all(k, !self[k].startsWith('-'))
                type: object
                x-kubernetes-validations:
                - message: imageGCHighThresholdPercent must be above imageGCLowThresholdPercent
                  rule: '!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent)
                    || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent'
                - message: each key of evictionSoft needs an evictionSoftGracePeriod
                  rule: '!has(self.evictionSoft) || self.evictionSoft.all(k, has(self.evictionSoftGracePeriod)
                    && k in self.evictionSoftGracePeriod)'
                - message: each key of evictionSoftGracePeriod needs an evictionSoft
                  rule: '!has(self.evictionSoftGracePeriod) || self.evictionSoftGracePeriod.all(k,
                    has(self.evictionSoft) && k in self.evictionSoft)'
              metadataOptions:
                default:
                  httpEndpoint: enabled
                  httpProtocolIPv6: disabled
                  httpPutResponseHopLimit: 1
                  httpTokens: required
                description: MetadataOptions configure the instance metadata service.
                properties:
                  httpEndpoint:
                    default: enabled
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpProtocolIPv6:
                    default: disabled
                    enum:
                    - enabled
                    - disabled
                    type: string
                  httpPutResponseHopLimit:
                    default: 1
                    description: |-
                      HTTPPutResponseHopLimit of 1 keeps the service from pods that are not on the
                      host's network.
                    format: int64
                    maximum: 64
                    minimum: 1
                    type: integer
                  httpTokens:
                    default: required
                    description: HTTPTokens is required for IMDSv2 only, or optional
                      to allow IMDSv1 too.
                    enum:
                    - required
                    - optional
                    type: string
                type: object
              networkInterfaces:
                description: NetworkInterfaces are the interfaces that an instance
                  starts with.
                items:
                  description: NetworkInterface is an interface that an instance starts
                    with.
                  properties:
                    deviceIndex:
                      format: int32
                      minimum: 0
                      type: integer
                    interfaceType:
                      enum:
                      - interface
                      - efa-only
                      type: string
                    networkCardIndex:
                      format: int32
                      minimum: 0
                      type: integer
                  required:
                  - deviceIndex
                  - interfaceType
                  - networkCardIndex
                  type: object
                maxItems: 150
                type: array
                x-kubernetes-validations:
                - message: card 0 must have a device 0 of type interface
                  rule: size(self) == 0 || self.exists(n, n.networkCardIndex == 0
                    && n.deviceIndex == 0 && n.interfaceType == 'interface')
                - message: each pair of networkCardIndex and deviceIndex may appear
                    once
                  rule: self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex
                    && a.deviceIndex == b.deviceIndex))
                - message: a card may have one efa-only interface
                  rule: self.all(a, a.interfaceType != 'efa-only' || self.exists_one(b,
                    a.networkCardIndex == b.networkCardIndex && b.interfaceType ==
                    'efa-only'))
              placementGroupSelector:
                description: PlacementGroupSelector selects the placement group of
                  every node.
                properties:
                  id:
                    pattern: ^pg-[0-9a-z]+$
                    type: string
                  name:
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of name and id
                  rule: has(self.name) != has(self.id)
              role:
                description: Role is the IAM role of the nodes. An instance profile
                  is created for it.
                minLength: 1
                type: string
              securityGroupSelectorTerms:
                description: SecurityGroupSelectorTerms select the security groups
                  of every node.
                items:
                  description: SecurityGroupSelectorTerm selects security groups.
                  properties:
                    id:
                      pattern: ^sg-[0-9a-z]+$
                      type: string
                    name:
                      description: Name is the group's name, not its Name tag.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all match. The value "*" matches any
                        value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag's key and value may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs tags, an id or a name
                    rule: has(self.tags) || has(self.id) || has(self.name)
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: id must be alone in its term
                  rule: size(self) == 0 || self.exists(t, !has(t.id) || !(has(t.tags)
                    || has(t.name)))
                - message: name must be alone in its term
                  rule: size(self) == 0 || self.exists(t, !has(t.name) || !(has(t.tags)
                    || has(t.id)))
              subnetSelectorTerms:
                description: SubnetSelectorTerms select the subnets that nodes may
                  be launched in.
                items:
                  description: SubnetSelectorTerm selects subnets.
                  properties:
                    id:
                      pattern: ^subnet-[0-9a-z]+$
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all match. The value "*" matches any
                        value.
                      maxProperties: 20
                      type: object
                      x-kubernetes-validations:
                      - message: a tag's key and value may not be empty
                        rule: self.all(k, k != '' && self[k] != '')
                  type: object
                  x-kubernetes-validations:
                  - message: a term needs tags or an id
                    rule: has(self.tags) || has(self.id)
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: id must be alone in its term
                  rule: size(self) == 0 || self.exists(t, !has(t.id) || !has(t.tags))
              tags:
                additionalProperties:
                  type: string
                description: Tags are put on instances and on what is created for
                  them.
                type: object
                x-kubernetes-validations:
                - message: a tag's key may not be empty
                  rule: '!('''' in self)'
                - message: the tags eks:eks-cluster-name, karpenter.sh/nodepool, karpenter.sh/nodeclaim
                    and karpenter.k8s.aws/ec2nodeclass are restricted
                  rule: '[''eks:eks-cluster-name'', ''karpenter.sh/nodepool'', ''karpenter.sh/nodeclaim'',
                    ''karpenter.k8s.aws/ec2nodeclass''].all(k, !(k in self))'
                - message: tags that start with kubernetes.io/cluster are restricted
                  rule: self.all(k, !k.startsWith('kubernetes.io/cluster'))
              userData:
                description: |-
                  UserData is merged with the user data that joins a node to the cluster. With
                  the family Custom it is all the user data.
                type: string
            required:
            - amiSelectorTerms
            - securityGroupSelectorTerms
            - subnetSelectorTerms
            type: object
            x-kubernetes-validations:
            - message: set exactly one of role and instanceProfile
              rule: has(self.role) != has(self.instanceProfile)
            - message: amiFamily is required unless amiSelectorTerms has an alias
              rule: has(self.amiFamily) || self.amiSelectorTerms.exists(t, has(t.alias))
            - message: amiFamily must be the family of the alias, or Custom
              rule: '!has(self.amiFamily) || self.amiFamily == ''Custom'' || self.amiSelectorTerms.all(t,
                !has(t.alias) || t.alias.startsWith(self.amiFamily.lowerAscii() +
                ''@''))'
          status:
            description: EC2NodeClassStatus is what the selectors of a class have
              found.
            properties:
              amis:
                description: AMIs are ordered newest first. A node boots the first
                  one that suits it.
                items:
                  description: AMI is a selected image.
                  properties:
                    deprecated:
                      type: boolean
                    id:
                      type: string
                    name:
                      type: string
                    requirements:
                      description: Requirements are what an instance type's labels
                        must meet to boot the image.
                      items:
                        description: |-
                          A node selector requirement is a selector that contains values, a key, and an operator
                          that relates the key and values.
                        properties:
                          key:
                            description: The label key that the selector applies to.
                            type: string
                          operator:
                            description: |-
                              Represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                            type: string
                          values:
                            description: |-
                              An array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. If the operator is Gt or Lt, the values
                              array must have a single element, which will be interpreted as an integer.
                              This array is replaced during a strategic merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  required:
                  - id
                  - requirements
                  type: object
                type: array
              capacityReservations:
                description: CapacityReservations are those that nodes may be launched
                  into.
                items:
                  description: CapacityReservation is a selected capacity reservation.
                  properties:
                    availabilityZone:
                      type: string
                    endTime:
                      description: EndTime is unset for a reservation that lasts until
                        it is cancelled.
                      format: date-time
                      type: string
                    id:
                      pattern: ^cr-[0-9a-z]+$
                      type: string
                    instanceMatchCriteria:
                      enum:
                      - open
                      - targeted
                      type: string
                    instanceType:
                      type: string
                    interruptible:
                      type: boolean
                    ownerID:
                      pattern: ^[0-9]{12}$
                      type: string
                    reservationType:
                      default: default
                      enum:
                      - default
                      - capacity-block
                      type: string
                    state:
                      default: active
                      enum:
                      - active
                      - expiring
                      type: string
                  required:
                  - availabilityZone
                  - id
                  - instanceMatchCriteria
                  - instanceType
                  - ownerID
                  type: object
                type: array
              conditions:
                description: Conditions include Ready, which depends on all the others.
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
              instanceProfile:
                description: InstanceProfile is the profile that new nodes get.
                type: string
              securityGroups:
                description: SecurityGroups are all attached to each node.
                items:
                  description: SecurityGroup is a selected security group.
                  properties:
                    id:
                      type: string
                    name:
                      type: string
                  required:
                  - id
                  type: object
                type: array
              subnets:
                description: Subnets are ordered by free addresses, most first.
                items:
                  description: Subnet is a selected subnet.
                  properties:
                    id:
                      type: string
                    zone:
                      type: string
                    zoneID:
                      type: string
                  required:
                  - id
                  - zone
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
