# What the scripts of this folder share.
#
# KERNELC_BUILD_DIR names a finished build to use as it is. Without it, a script sets the machine
# up and builds in build/.
# shellcheck shell=bash disable=SC2034

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${KERNELC_BUILD_DIR:-$root/build}
venv=$root/build/venv

say() { printf '\n== %s\n' "$*" >&2; }

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# Prints the comment at the top of the calling script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# The web tests and linters need a newer Node than Debian 12's, which is enough to run kernels.
web_tools_are_missing() {
  [[ -z ${CI:-} ]] || return 1
  if [[ ! -d $root/node_modules ]]; then
    echo "Skipped: npm's packages are not installed."
  elif ! printf '%s\n' v20.19 "$(node --version)" | sort -CV; then
    echo "Skipped: this needs Node 20.19 or later."
  else
    return 1
  fi
}

# set_up_and_build build|test [TARGET...]
set_up_and_build() {
  [[ -z ${KERNELC_BUILD_DIR:-} ]] || return 0
  "$root/utils/setup" "$1"
  say "Building"
  # Warnings are errors here, where the compiler is known, and not in the CMake files.
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 >/dev/null
  ninja -C "$build" -j "$(($(nproc) + 1))" "${@:2}"
}
