#!/usr/bin/env bash
# From a wheel and from a git URL, in a new environment away from the checkout, a demo runs.
# Nothing is pinned, so this meets what a new user meets. PYTHON chooses another than the newest.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

newest_python() {
  for python in $(compgen -c python3 | grep -E '^python3(\.[0-9]+)?$') \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python; do
    "$python" -c 'import sys; print(sys.version_info.minor, sys.executable)' 2>/dev/null || true
  done | sort -n | tail -n 1 | cut -d ' ' -f 2-
}

train_demo() {
  env/bin/python -m "$1_jax.main" --config "$1_demo" --workdir "[2026] thesis/$1" | grep -A1 CIDEr
  grep -q '"stage": "rl"' "[2026] thesis/$1/metrics.jsonl"
}

python=${PYTHON:-$(newest_python)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$python" -m venv env
git clone --quiet "$checkout" source
env/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source
rm -rf source
env/bin/pip install --quiet --no-compile dist/*.whl
env/bin/python --version
env/bin/pip freeze | grep -iE '^(jax|flax)=='
env/bin/python -c "import importlib.util as u; assert not any(map(u.find_spec, ['configs', 'tensorflow', 'torch']))"
test "$(du -sm env | cut -f 1)" -lt 3300
train_demo tcic

env/bin/pip uninstall --quiet --yes tcic-jax
env/bin/pip install --quiet "git+file://$checkout"
train_demo sfa
