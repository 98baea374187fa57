#!/usr/bin/env bash
# Usage: install.sh DIR PROGRAM...
#
# Makes each program available as DIR/bin/PROGRAM. One that is on PATH is linked.
# The rest come from conda-forge if micromamba or conda is there, and otherwise
# from the projects' releases, checked against their published SHA-256 sums.
# conda-forge has no promtool, so apt's package takes its place.
# TOOLS_MIRROR replaces the "https://" of each release's address.
set -euo pipefail

readonly kubernetes_version=1.34.3
readonly helm_version=4.2.0
readonly golangci_lint_version=2.12.2
readonly moto_version=5.1.22
readonly prometheus_version=2.42.0
readonly conda_etcd_version=3.4.16
# etcd 3.4 refuses to start on arm64.
readonly release_etcd_version=3.6.4

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

[[ $# -ge 2 ]] || fail "usage: install.sh DIR PROGRAM..."
mkdir -p "$1/bin"
dir=$(cd "$1" && pwd)
shift

# link_from_path PROGRAM fails if PATH has it nowhere but in DIR/bin.
link_from_path() {
  local entries entry
  IFS=: read -ra entries <<<"$PATH"
  for entry in "${entries[@]}"; do
    if [[ -f $entry/$1 && -x $entry/$1 && ! $entry -ef $dir/bin ]]; then
      [[ $dir/bin/$1 -ef $entry/$1 ]] || ln -sf "$(cd "$entry" && pwd)/$1" "$dir/bin/$1"
      return
    fi
  done
  return 1
}

package_of() {
  case $1 in
    etcd) echo "etcd=$conda_etcd_version" ;;
    kube-apiserver | kube-controller-manager | kube-scheduler) echo "kubernetes-server=$kubernetes_version" ;;
    kubectl) echo "kubernetes-client=$kubernetes_version" ;;
    helm) echo "kubernetes-helm=$helm_version" ;;
    golangci-lint) echo "golangci-lint=$golangci_lint_version" ;;
    promtool) echo "prometheus=$prometheus_version" ;;
    moto_server) echo "moto=$moto_version" ;;
    *) fail "no source is known for $1" ;;
  esac
}

# home_of PROGRAM names the directory that holds the pinned version, so a change
# of version installs afresh.
home_of() {
  local package
  package=$(package_of "$1") || exit
  echo "$dir/${package/=/-}"
}

install_from_conda() {
  local conda home packages
  conda=$(command -v micromamba || command -v conda) || return 1
  home=$(home_of "$1")
  echo "Installing $(package_of "$1") from conda-forge" >&2
  packages=("$(package_of "$1")")
  # moto's package leaves out what only its server needs.
  [[ $1 != moto_server ]] || packages+=(flask-cors)
  rm -rf "$home/conda"
  if ! "$conda" create --yes --quiet --prefix "$home/conda" --override-channels --channel conda-forge "${packages[@]}" >&2; then
    rm -rf "$home/conda"
    echo "conda-forge did not supply $1; trying its own release" >&2
    return 1
  fi
}

# install_from_apt unpacks promtool from Prometheus's package. It keeps package lists
# of its own, so it needs no root and changes nothing on the system.
install_from_apt() {
  local home apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=")
  command -v apt-get >/dev/null || return 1
  home=$(home_of promtool)
  echo "Unpacking promtool from apt's prometheus" >&2
  mkdir -p "$work/lists/partial" "$home/apt"
  if ! (cd "$work" && "${apt[@]}" update && "${apt[@]}" download prometheus && dpkg-deb --extract prometheus_*.deb package && mv package/usr/bin/promtool "$home/apt/"); then
    echo "apt did not supply promtool; trying its own release" >&2
    return 1
  fi
}

install_from_package() {
  if [[ $1 == promtool ]]; then install_from_apt; else install_from_conda "$1"; fi
}

fetch() {
  local url=${TOOLS_MIRROR:-https://}$1
  curl --fail --silent --show-error --location --retry 2 --output "$2" "$url" || fail "cannot download $url"
}

# download ADDRESS SUMS FILE. SUMS holds one bare sum, or lines of a sum and a name.
download() {
  local expected actual
  fetch "$2" "$3.sums"
  fetch "$1" "$3"
  expected=$(awk -v name="${1##*/}" 'NF == 1 || $2 == name || $2 == "*" name { print $1; exit }' "$3.sums")
  actual=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$3")
  [[ ${actual%% *} == "$expected" ]] || fail "$1 has the SHA-256 sum ${actual%% *}, but its project publishes '$expected'"
}

install_from_release() {
  local os arch base name home
  [[ $1 != moto_server ]] || fail "moto_server comes only from conda-forge; install micromamba, or put your own on PATH with: pip install 'moto[server]==$moto_version'"
  os=$(uname -s | tr '[:upper:]' '[:lower:]')
  case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64 | arm64) arch=arm64 ;;
    *) fail "there is no release of $1 for $(uname -m); put your own on PATH" ;;
  esac
  case $os/$1 in
    linux/* | */kubectl | */helm | */golangci-lint | */promtool) ;;
    *) fail "$1 is installed from its release on Linux only; put your own on PATH" ;;
  esac
  echo "Downloading $1" >&2
  case $1 in
    etcd)
      base=github.com/etcd-io/etcd/releases/download/v$release_etcd_version name=etcd-v$release_etcd_version-$os-$arch
      download "$base/$name.tar.gz" "$base/SHA256SUMS" "$work/archive"
      tar -xzOf "$work/archive" "$name/etcd" >"$work/$1"
      ;;
    helm)
      base=get.helm.sh/helm-v$helm_version-$os-$arch.tar.gz
      download "$base" "$base.sha256sum" "$work/archive"
      tar -xzOf "$work/archive" "$os-$arch/helm" >"$work/$1"
      ;;
    golangci-lint)
      base=github.com/golangci/golangci-lint/releases/download/v$golangci_lint_version name=golangci-lint-$golangci_lint_version
      download "$base/$name-$os-$arch.tar.gz" "$base/$name-checksums.txt" "$work/archive"
      tar -xzOf "$work/archive" "$name-$os-$arch/golangci-lint" >"$work/$1"
      ;;
    promtool)
      base=github.com/prometheus/prometheus/releases/download/v$prometheus_version name=prometheus-$prometheus_version.$os-$arch
      download "$base/$name.tar.gz" "$base/sha256sums.txt" "$work/archive"
      tar -xzOf "$work/archive" "$name/promtool" >"$work/$1"
      ;;
    *)
      base=dl.k8s.io/release/v$kubernetes_version/bin/$os/$arch/$1
      download "$base" "$base.sha256" "$work/$1"
      ;;
  esac
  home=$(home_of "$1")
  mkdir -p "$home/release"
  chmod +x "$work/$1"
  mv "$work/$1" "$home/release/$1"
}

# link_installed PROGRAM fails if an earlier run has not installed it.
link_installed() {
  local home path
  home=$(home_of "$1") || exit
  for path in "$home/conda/bin/$1" "$home/apt/$1" "$home/release/$1"; do
    if [[ -x $path ]]; then
      [[ $dir/bin/$1 -ef $path ]] || ln -sf "$path" "$dir/bin/$1"
      return
    fi
  done
  return 1
}

work=$(mktemp -d "$dir/download.XXXXXX")
trap 'rm -rf "$work"' EXIT
for program in "$@"; do
  if link_from_path "$program" || link_installed "$program"; then
    continue
  fi
  install_from_package "$program" || install_from_release "$program"
  link_installed "$program" || fail "the installation did not supply $program"
done
