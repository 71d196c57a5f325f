#!/usr/bin/env bash
# Installs the Debian packages that are missing from the named groups: build, package and test.
set -euo pipefail

declare -A groups=(
  [build]="ca-certificates ccache cmake curl g++ libboost1.81-dev libcli11-dev
    libcurl4-openssl-dev libedit-dev libexif-dev libfmt-dev libhwy-dev libmpich-dev libpcre2-dev
    libsimdjson-dev libspdlog-dev libspng-dev libssl-dev libturbojpeg0-dev libutf8proc-dev
    libwebp-dev libyaml-cpp-dev mold mpich ninja-build nlohmann-json3-dev opencl-c-headers
    pkg-config prometheus-cpp-dev zlib1g-dev"
  [package]="dpkg-dev file python3-venv"
  [test]="chromium chromium-driver clang-19 clang-22 clang-format-19 clang-tidy-22 fish git
    fonts-dejavu-core iproute2 libbenchmark-dev libboost-context1.81-dev libclang-rt-19-dev
    libclang-rt-22-dev libgmock-dev libgtest-dev librapidcheck-dev libsimde-dev mandoc
    ocl-icd-libopencl1 oclgrind pocl-opencl-icd python3-dev rocm-device-libs zsh"
)
if [[ $(uname -m) == x86_64 ]]; then
  groups[test]+=" g++-aarch64-linux-gnu intel-opencl-icd qemu-user"
fi

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian, so nothing is installed. $0 lists the libraries." >&2
  exit 0
fi

missing=()
for group in "$@"; do
  for package in ${groups[$group]}; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $status == installed* ]] || missing+=("$package")
  done
done
((${#missing[@]} > 0)) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --yes --no-install-recommends "${missing[@]}"
