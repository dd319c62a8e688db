# shellcheck shell=bash
# How ./dev installs what it needs. A lock lets several commands run at once.

export UV_SYSTEM_CERTS=${UV_SYSTEM_CERTS:-1} # As pip and apt, it then trusts a company's mirror.
mkdir -p build/venv

say() { printf 'dev: %s\n' "$*" >&2; }

# need DEBIAN_PACKAGE...
need() (
  if ! command -v apt-get >/dev/null; then
    say "no apt-get here; make sure that you have the equivalents of: $*"
    return
  fi
  exec 9>build/apt.lock && flock 9
  local missing=() sudo=() package answer=
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if [[ -t 0 ]] && command -v sudo >/dev/null; then
      read -r -p "dev: may I run sudo apt-get to install ${missing[*]}? [y/N] " answer || true
    fi
    if [[ ! $answer =~ ^[Yy] ]]; then
      say "run this as root, and then try again: apt-get update && apt-get install ${missing[*]}"
      exit 1
    fi
    sudo=(sudo)
  fi
  say "installing with apt-get: ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
)

# Debian packs venv and the headers apart from its Python.
need_uv() (
  need python3 python3-venv python3-dev
  exec 9>build/venv/uv.lock && flock 9
  [[ ! -x build/venv/uv/bin/uv ]] || return 0
  "$(PATH=/usr/bin:$PATH type -P python3)" -m venv --clear build/venv/uv
  build/venv/uv/bin/pip install --quiet --disable-pip-version-check -c requirements/newest.txt uv
)

uv() {
  [[ -x build/venv/uv/bin/uv ]] || need_uv
  build/venv/uv/bin/uv "$@"
}

# find_python VERSIONS: MIXPREC_PYTHON, or else one that is on the PATH or in pyenv.
find_python() {
  local search=$PATH folder
  for folder in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin; do search+=:$folder; done
  if [[ -n ${MIXPREC_PYTHON:-} ]]; then echo "$MIXPREC_PYTHON" && return; fi
  PATH=$search uv python find --system --no-project "$1" 2>/dev/null
}

# venv GROUP: installs that group of pyproject.toml into build/venv/GROUP, at the locked versions.
venv() (
  need_uv
  exec 9>"build/venv/$1.lock" && flock 9
  local folder=build/venv/$1 lock=requirements/newest.txt python wanted
  if [[ -f requirements/$1.txt ]]; then lock=requirements/$1.txt; fi
  python=$(find_python '>=3.12' || find_python '>=3.11') ||
    { say "this needs Python 3.11 or later" && exit 1; }
  wanted="$python $(cat pyproject.toml "$lock" | cksum)"
  [[ $(cat "$folder/.made-from" 2>/dev/null) != "$wanted" ]] || return 0
  say "installing the Python packages of the group '$1' into $folder"
  local quiet=()
  [[ -t 2 ]] || quiet=(--quiet)
  uv venv --quiet --clear --python "$python" "$folder"
  uv pip install "${quiet[@]}" --python "$folder" --constraints "$lock" --group "$1"
  echo "$wanted" >"$folder/.made-from"
)

# conda_env NAME PACKAGE...: installs C++ libraries that PyPI does not have into build/conda/NAME.
conda_env() (
  mkdir -p build/conda
  exec 9>build/conda.lock && flock 9
  local folder=$PWD/build/conda/$1 tool
  shift
  [[ $(cat "$folder/.made-from" 2>/dev/null) != "$*" ]] || return 0
  tool=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $tool ]] || { say "install micromamba, mamba or conda first; it is needed for: $*"; exit 1; }
  say "installing from conda-forge into $folder: $*"
  rm -rf "$folder"
  "$tool" create -y -q -p "$folder" --override-channels -c conda-forge "$@" >/dev/null
  echo "$*" >"$folder/.made-from"
)

# Its CPU backend needs none of the large libraries that llama.cpp's other backends bring along.
need_ggml() { conda_env ggml --no-deps 'llama.cpp=9222=cpu*'; }
