# Values that Karpenter's or the descheduler's chart also has keep their names and meaning.
# `make generate` derives values.schema.json and docs/reference/values.md from this file.

# Replaces the chart's name in labels and names.
nameOverride: ""
# Replaces the name of the release's objects.
fullnameOverride: ""
# Labels for every object of the release.
additionalLabels: {}
# Annotations for every object of the release.
additionalAnnotations: {}

serviceAccount:
  # Set to false to use an account that exists.
  create: true
  # The release's full name if empty.
  name: ""
  # For IRSA, set eks.amazonaws.com/role-arn here. Pod Identity needs none.
  annotations: {}
# Further rules for the ClusterRole. Shadow mode leaves them out.
additionalClusterRoleRules: []
admissionPolicy:
  # Lets the controller change nothing in a pod but to add its own toleration. Needs Kubernetes 1.30.
  enabled: true

# One leads and the others stand by. Shadow mode runs at most one.
replicas: 2
# Old ReplicaSets to keep.
revisionHistoryLimit: 10
# The Deployment's strategy, passed on whole.
strategy:
  rollingUpdate:
    maxUnavailable: 1
podDisruptionBudget:
  # The release's full name if empty.
  name: ""
  # A number or a percentage.
  maxUnavailable: 1
# Further labels for the pods.
podLabels: {}
# Annotations for the pods.
podAnnotations: {}
# The pods' security context, passed on whole.
podSecurityContext:
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
# The pods' priority class.
priorityClassName: system-cluster-critical
# Kubernetes' default if unset.
terminationGracePeriodSeconds:
# Kubernetes' default if empty.
schedulerName: ""
# One of: Always, IfNotPresent, Never.
imagePullPolicy: IfNotPresent
# Secrets for a private registry.
imagePullSecrets: []
# Runs the pods in their nodes' network.
hostNetwork: false
# Use Default if the cluster's DNS runs on nodes that Stowage launches. One of: ClusterFirst, ClusterFirstWithHostNet, Default, None.
dnsPolicy: ClusterFirst
# The pods' DNS configuration.
dnsConfig: {}
# The pods' node selector, passed on whole.
nodeSelector:
  kubernetes.io/os: linux
# Keeps the replicas apart, and off Stowage's own nodes. A term without a labelSelector selects the replicas. It is passed on whole.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: DoesNotExist
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
# Spreads the replicas over zones. A constraint without a labelSelector selects the replicas.
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: DoNotSchedule
# The pods' tolerations.
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
# Containers to run before the controller.
initContainers: []
# Volumes for the pods.
extraVolumes: []

service:
  # Annotations for the metrics Service.
  annotations: {}
serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects it.
  additionalLabels: {}
  # Relabelings of the target.
  relabelings: []
  # Relabelings of the samples.
  metricRelabelings: []
  # Further fields of the endpoint, such as interval.
  endpointConfig: {}
  # The most samples that a scrape may hold.
  sampleLimit:
prometheusRule:
  # Installs files/alerts.yaml. Needs the Prometheus Operator's CRDs.
  enabled: false
  # Labels by which your Prometheus selects it.
  additionalLabels: {}
  # The label matchers that select the controller's series. If empty, the job that the ServiceMonitor makes.
  selector: ""
grafanaDashboard:
  # Installs files/dashboard.json as a ConfigMap.
  enabled: false
  # Labels by which Grafana's sidecar finds it, passed on whole.
  labels:
    grafana_dashboard: "1"

controller:
  # The name of the controller's container.
  containerName: controller
  image:
    # Where you pushed the image that `make image` built.
    repository: stowage
    # The chart's appVersion if empty.
    tag: ""
    # Pins the image, as sha256:...
    digest: ""
  # Further variables. One that a setting also gives replaces it.
  env: []
  # Further sources of variables.
  envFrom: []
  # The container's security context, passed on whole.
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    privileged: false
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  # The container's resources. It requests 1 CPU and 1Gi of memory, unless a request or a limit here says otherwise.
  resources: {}
  # Mounts for the controller and its sidecars.
  extraVolumeMounts: []
  # Containers to run beside the controller.
  sidecarContainer: []
  # Further mounts for the sidecars.
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081

# One of: debug, info, error.
logLevel: info
logOutputPaths: [stdout]
logErrorOutputPaths: [stderr]

# The fields of a DeschedulerPolicy, such as profiles. Nothing is rebalanced if empty.
deschedulerPolicy: {}
# The policy's apiVersion.
deschedulerPolicyAPIVersion: descheduler/v1alpha2
deschedulingInterval: 5m

# Each becomes the variable of the same name, so clusterName is CLUSTER_NAME. docs/reference/settings.md
# describes them. One without a value is left to controller.envFrom, or to the controller's default.
settings:
  clusterName: ""
  clusterEndpoint: ""
  clusterCABundle: ""
  isolatedVPC: false
  vmMemoryOverheadPercent: 0.075
  reservedENIs: 0
  interruptionQueue: ""
  enableZonalShift: false
  disableDryRun: false
  batchIdleDuration: 1s
  batchMaxDuration: 10s
  # One of: Respect, Ignore.
  preferencePolicy: Respect
  # One of: Strict, BestEffort.
  minValuesPolicy: Strict
  # Together with disableSurge, also takes away the right to patch pods.
  disableReservations: false
  disableSurge: false
  maxNodes: 0
  maxHourlyCost: 0
  minSaving: 0.01
  evictionCost: 42m
  expiryGracePeriod: 72h
  replaceNodesForDaemonsets: false
  # Also makes the RBAC read-only, and ends every name in -shadow.
  shadowMode: false
  disruptAdoptedNodes: false
  pauseDisruption: false
  deschedulerDryRun: false
  # The URL in deschedulerPolicy if empty.
  prometheusURL: ""
  nodeRepairConditions: []
  featureGates:
    # Keeps the spare room that CapacityBuffers ask for.
    capacityBuffer: false
    # Applies the prices and capacity of NodeOverlays.
    nodeOverlay: false
    # Replaces nodes that stay unhealthy.
    nodeRepair: false
    # Uses the capacity reservations that a class selects.
    reservedCapacity: true
    # Lets a spot node be replaced by a cheaper one.
    spotToSpotConsolidation: false
    # Keeps a NodePool that has replicas at that many nodes.
    staticCapacity: false
  disableLeaderElection:
  leaderElectionName:
  # The release's namespace if unset.
  leaderElectionNamespace:
  bindAddress:
  enableProfiling:
  disableClusterStateObservability:
  kubeClientQPS:
  kubeClientBurst:
  # The limit in controller.resources if unset.
  memoryLimit:

  # These are Karpenter's, and have no effect. The controller's log names each one that differs from its default.

  eksControlPlane:
  ignoreDRARequests:
  disableControllerWarmup:
  amiRefreshInterval:
  subnetRefreshInterval:
  cpuRequests:
  karpenterService:
  schedulerConfig:
  awsFeatureGates:
