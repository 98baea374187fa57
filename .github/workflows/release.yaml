name: Release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      # This also signs in to the repository's registry.
      - uses: ko-build/setup-ko@v0.9
      - name: Name the image
        run: |
          echo "REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
          echo "TAG=${VERSION#v}" >> "$GITHUB_ENV"
      - name: Build the command
        run: |
          for platform in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64; do
            CGO_ENABLED=0 GOFLAGS=-trimpath GOOS=${platform%/*} GOARCH=${platform#*/} make build
            tar -czf "bin/stowage_${TAG}_${platform/\//_}.tar.gz" LICENSE pkg/ec2data/NOTICE -C bin stowage
          done
      - run: make charts image
      - name: Push the charts
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          for chart in bin/charts/*.tgz; do
            helm push "$chart" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          done
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir bin/assets && mv bin/*.tar.gz bin/charts/*.tgz bin/assets && cp deploy/cloudformation.yaml bin/assets
          (cd bin/assets && sha256sum -- * > ../SHA256SUMS)
          gh release create "$VERSION" --draft --verify-tag --generate-notes bin/assets/* bin/SHA256SUMS
