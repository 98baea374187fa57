# The fields that a snapshot keeps, by kind. A live cluster is read through this list
# too, so a field that planning starts to read must be added here, with a
# feature in fields_test.go. What only counts against a subnet's free addresses (the IPs
# of pods and nodes, the network plugin's environment) is left out: no command knows those.
#
# A name alone keeps the whole value, and {} keeps only that it is there. Text takes
# the value's place. A name that ends in * stands for all that start like it. The
# rule for a list is that for each of its items.
parts:
  metadata: &metadata
    {name, generateName, namespace, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp,
     deletionGracePeriodSeconds, labels, ownerReferences, finalizers,
     annotations: &annotations {
       karpenter.sh/*, karpenter.k8s.aws/*, compatibility.karpenter.sh/v1beta1-kubelet-conversion, stowage.sh/*,
       descheduler.alpha.kubernetes.io/*, cluster-autoscaler.kubernetes.io/safe-to-evict, controller.kubernetes.io/pod-deletion-cost,
       kubernetes.io/config.mirror, kubernetes.io/config.source,
       pv.kubernetes.io/bind-completed, volume.kubernetes.io/selected-node, volume.beta.kubernetes.io/storage-class,
       storage.alpha.kubernetes.io/migrated-plugins,
       storageclass.kubernetes.io/is-default-class, storageclass.beta.kubernetes.io/is-default-class}}
  conditions: &conditions {type, status, reason, lastTransitionTime, observedGeneration}
  container: &container {name, image, resources, restartPolicy, ports: {containerPort, hostPort, hostIP, protocol}}
  containerStatus: &containerStatus
    {name, restartCount, resources, allocatedResources, state: {waiting: {reason}, terminated: {reason, exitCode}}}
  claim: &claim
    metadata: *metadata
    spec: {accessModes, resources, selector, storageClassName, volumeAttributesClassName, volumeMode, volumeName}
    status: {phase}
  podSpec: &podSpec
    {nodeName, nodeSelector, affinity, tolerations, topologySpreadConstraints, schedulerName, schedulingGates,
     priority, priorityClassName, preemptionPolicy, runtimeClassName, overhead, resources, resourceClaims,
     hostNetwork, os, restartPolicy, terminationGracePeriodSeconds,
     containers: *container, initContainers: *container,
     volumes: {name, persistentVolumeClaim, ephemeral: {volumeClaimTemplate: *claim}, emptyDir: {}, hostPath: {},
               awsElasticBlockStore: {volumeID}, iscsi: {iqn, readOnly}, rbd: {monitors, pool, image, readOnly}}}
  workload: &workload
    metadata: *metadata
    spec: {replicas, strategy, selector, ordinals, parallelism, completions, suspend, volumeClaimTemplates: *claim,
           template: {metadata: *metadata, spec: *podSpec}}
    status: {succeeded, completionTime, conditions: *conditions}
  nodeSpec: &nodeSpec {nodeClassRef, requirements, taints, startupTaints, expireAfter, terminationGracePeriod, resources, kubelet}

kinds:
  Pod:
    metadata: *metadata
    spec: *podSpec
    status: {phase, reason, startTime, qosClass, nominatedNodeName, resources, allocatedResources, conditions: *conditions,
             containerStatuses: *containerStatus, initContainerStatuses: *containerStatus, ephemeralContainerStatuses: *containerStatus}
  DaemonSet: *workload
  Deployment: *workload
  ReplicaSet: *workload
  StatefulSet: *workload
  Job: *workload
  PodTemplate: {metadata: *metadata, template: {metadata: *metadata, spec: *podSpec}}
  Namespace: {metadata: *metadata}
  LimitRange: {metadata: *metadata, spec: {limits}}
  PriorityClass: {metadata: *metadata, value, globalDefault}
  RuntimeClass: {metadata: *metadata, overhead, scheduling}
  PodDisruptionBudget:
    metadata: *metadata
    spec: {selector, minAvailable, maxUnavailable, unhealthyPodEvictionPolicy}
    status: {observedGeneration, disruptionsAllowed, currentHealthy, desiredHealthy, expectedPods}
  Node:
    metadata: *metadata
    spec: {providerID, taints, unschedulable}
    status: {capacity, allocatable, conditions: *conditions}

  PersistentVolumeClaim: *claim
  PersistentVolume:
    metadata: *metadata
    spec: {accessModes, capacity, claimRef, nodeAffinity, storageClassName, volumeAttributesClassName, volumeMode,
           csi: {driver}, awsElasticBlockStore: {volumeID},
           azureDisk: {}, azureFile: {}, cinder: {}, gcePersistentDisk: {}, portworxVolume: {}, vsphereVolume: {}}
    status: {phase}
  StorageClass: {metadata: *metadata, provisioner, volumeBindingMode, allowedTopologies}
  CSINode: {metadata: *metadata, spec: {drivers: {name, allocatable, topologyKeys}}}
  CSIDriver: {metadata: *metadata, spec: {attachRequired, storageCapacity}}
  CSIStorageCapacity: {metadata: *metadata, storageClassName, nodeTopology, capacity, maximumVolumeSize}
  VolumeAttachment: {metadata: *metadata, spec: {attacher, nodeName, source: {persistentVolumeName}}, status: {attached}}

  NodePool:
    metadata: *metadata
    spec: {disruption, limits, weight, replicas, template: {metadata: {labels, annotations: *annotations}, spec: *nodeSpec}}
    status: {resources, nodes, nodeClassObservedGeneration, conditions: *conditions}
  NodeClaim:
    metadata: *metadata
    spec: *nodeSpec
    status: {nodeName, providerID, imageID, capacity, allocatable, lastPodEventTime, conditions: *conditions}
  EC2NodeClass:
    metadata: *metadata
    spec: {amiFamily, amiSelectorTerms: {alias, id}, associatePublicIPAddress, cpuOptions, instanceStorePolicy, ipPrefixCount,
           kubelet, networkInterfaces, connectionTracking, blockDeviceMappings: {deviceName, rootVolume, ebs: {volumeSize, volumeType}}}
    status: {subnets, amis: {id, deprecated, requirements}, conditions: *conditions,
             capacityReservations: {id, availabilityZone, instanceType, instanceMatchCriteria, endTime, interruptible, reservationType, state}}
  NodeOverlay: {metadata: *metadata, spec: {requirements, price, priceAdjustment, capacity, weight}}
  CapacityBuffer: {metadata: *metadata, spec: {provisioningStrategy, podTemplateRef, scalableRef, replicas, percentage, limits}}
  DeschedulerPolicy:
    "*":
    metricsProviders: {source, prometheus: {url: "https://removed.invalid"}}
