version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - ginkgolinter
    - gocritic
    - gosec
    - intrange
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gosec:
      excludes:
        - G115 # Counts of pods, nodes and shapes are far below the range of int32.
        - G304 # Reading the files that a user names is the job.
    revive:
      rules:
        - name: context-as-argument
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unreachable-code
        - name: unused-parameter
    depguard:
      # The rows are those of designs/architecture.md. A "before" rule keeps a row from all earlier ones.
      rules:
        before-annotations:
          files: ["**/pkg/internal/kube/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/annotations, desc: a row imports only earlier rows}]
        before-descheduler:
          files: ["**/pkg/internal/{kube,annotations}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/descheduler, desc: a row imports only earlier rows}]
        before-model:
          files: ["**/pkg/internal/{kube,annotations,descheduler}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/model, desc: a row imports only earlier rows}]
        before-scheduling:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/scheduling, desc: a row imports only earlier rows}]
        before-explain:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/explain, desc: a row imports only earlier rows}]
        before-planner:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/planner, desc: a row imports only earlier rows}]
        before-lifecycle:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/lifecycle, desc: a row imports only earlier rows}]
        before-cloud:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle}/**", "!**/plantest/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/cloud, desc: a row imports only earlier rows}]
        before-telemetry:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle,cloud}/**", "!**/cloud/aws/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/telemetry, desc: a row imports only earlier rows}]
        before-cluster:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle,cloud,telemetry}/**", "!**/cloud/aws/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/cluster, desc: a row imports only earlier rows}]
        before-executor:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle,cloud,telemetry,cluster}/**", "!**/cloud/aws/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/executor, desc: a row imports only earlier rows}]
        before-controllers:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle,cloud,telemetry,cluster,executor}/**", "!**/cloud/aws/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/controllers, desc: a row imports only earlier rows}]
        before-replay:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle,cloud,telemetry,cluster,executor,controllers,savings}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/replay, desc: a row imports only earlier rows}]
        before-savings:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle,cloud,telemetry,cluster,executor,controllers}/**", "!**/cloud/aws/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/internal/savings, desc: a row imports only earlier rows}]
        before-entry-points:
          files: ["**/pkg/internal/**", "!$test"]
          deny:
            - {pkg: github.com/stowage-sh/stowage/pkg/cli, desc: entry points come last}
            - {pkg: github.com/stowage-sh/stowage/pkg/operator, desc: entry points come last}
            - {pkg: github.com/stowage-sh/stowage/pkg/simulator, desc: entry points come last}
        types:
          files: ["**/apis/**", "**/pkg/{plan,ec2data}/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/pkg/, desc: the API's types come first}]
        cloud-neutral:
          files: ["**/pkg/{internal,plan}/**", "!**/cloud/aws/**", "!**/plantest/**", "!$test"]
          deny:
            - {pkg: github.com/stowage-sh/stowage/apis/aws, desc: ask cloud.Provider or catalog.Cloud}
            - {pkg: github.com/stowage-sh/stowage/pkg/ec2data, desc: ask cloud.Provider or catalog.Cloud}
            - {pkg: github.com/stowage-sh/stowage/pkg/internal/cloud/aws, desc: only an entry point chooses a cloud}
        sdk:
          files: ["**/pkg/**", "!**/cloud/aws/**"]
          deny: [{pkg: github.com/aws/, desc: only cloud/aws calls the AWS SDK}]
        pure:
          files: ["**/pkg/internal/{kube,annotations,descheduler,model,scheduling,explain,planner,lifecycle}/**", "**/pkg/plan/**", "**/apis/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: decisions use no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions use no client}
            - {pkg: k8s.io/utils/clock, desc: decisions take the time from the snapshot}
            - {pkg: go.uber.org/zap, desc: decisions do not log}
            - {pkg: k8s.io/klog, desc: decisions do not log}
        product:
          files: ["**/cmd/stowage/**", "**/pkg/**", "**/apis/**", "!$test"]
          deny: [{pkg: github.com/stowage-sh/stowage/test, desc: the sandbox is never linked into the product}]
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '^(time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)|v1\.(Now|NowMicro)|clock\.RealClock|.*\.SetToCurrentTime)$'
          msg: read the injected clock, so that a test or a replay can set the time
        - pattern: '^clock\.\w+\.Sleep$'
          msg: return the time at which to be called again
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (_test\.go|^test/|plantest/)
        linters: [gosec, forbidigo]
      # The wall clock is for the entry points, and for what talks to AWS or reads a cluster.
      - path-except: ^pkg/internal/(kube|annotations|descheduler|model|scheduling|explain|planner|lifecycle|executor|controllers|savings|replay)/
        linters: [forbidigo]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/stowage-sh/stowage]
