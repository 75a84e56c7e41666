# shellcheck shell=bash disable=SC2034
# Sourced by the other scripts. Everything here reports on standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build_packages=(g++ ccache cmake ninja-build libboost-context-dev libcli11-dev libfmt-dev
  libgloo-dev librapidcheck-dev nlohmann-json3-dev)
test_packages=(dpkg-dev file libbenchmark-dev libgmock-dev libgtest-dev libmpfr-dev openmpi-bin
  python3-clang python3-jsonschema python3-pytest time)

say() { printf 'rankcheck: %s\n' "$*" >&2; }

# Installs those of the given Debian packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so install the equivalents of these yourself: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      "${missing[@]}"; } >&2 </dev/null; then
    say "could not install them; as root, run: apt-get install ${missing[*]}"
    exit 3
  fi
}

# Lets the builds that follow use each other's object files, which ccache keeps in the home folder.
share_objects() {
  [[ -w ${HOME:-} ]] && command -v ccache >/dev/null || return 0
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$root
}

# configure FOLDER [CMAKE_ARGUMENT...]
configure() {
  local folder=$1 generator=()
  shift
  [[ -f $folder/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S "$root" -B "$folder" "${generator[@]}" --log-level=WARNING "$@" >&2
}
