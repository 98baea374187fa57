defaultBaseImage: gcr.io/distroless/static:nonroot
defaultPlatforms:
  - linux/amd64
  - linux/arm64
builds:
  - id: stowage
    main: ./cmd/stowage
    ldflags:
      - -s -w
      # `make image` sets VERSION.
      - -X github.com/stowage-sh/stowage/pkg/internal/kube/version.Version={{ index .Env "VERSION" }}
