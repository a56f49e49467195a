#!/usr/bin/env bash
# From a wheel and from a git URL, in a new environment away from the checkout, a demo runs.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv env
git clone --quiet "$checkout" source
env/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source
rm -rf source
env/bin/pip install --quiet --no-compile dist/*.whl
env/bin/python -c "import importlib.util as u; assert not u.find_spec('configs')"
env/bin/python -m tcic_jax.main --config tcic_demo | grep -A1 CIDEr

env/bin/pip uninstall --quiet --yes tcic-jax
env/bin/pip install --quiet "git+file://$checkout"
env/bin/python -m sfa_jax.main --config sfa_demo | grep -A1 CIDEr
