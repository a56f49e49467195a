#!/usr/bin/env bash
# Runs the README's commands as they stand, with the real encoders, in a new environment away from
# the checkout. Nothing is pinned, so this meets what a new user meets. `make` is left to .ci/run.
# PYTHON chooses another than the newest.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

newest_python() {
  for python in $(compgen -c python3 | grep -E '^python3(\.[0-9]+)?$') \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python; do
    "$python" -c 'import sys; print(sys.version_info.minor, sys.executable)' 2>/dev/null || true
  done | sort -n | tail -n 1 | cut -d ' ' -f 2-
}

readme() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/p" README.md | grep -v '^```'; }

python=${PYTHON:-$(newest_python)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/[2026] thesis"  # a name that Orbax would take for a pattern
cd "$scratch/[2026] thesis"
"$python" -m venv ../env
PATH="$scratch/env/bin:$PATH"

git clone --quiet "$checkout" clone
cp clone/README.md clone/docs/{camera,coffee}.jpg .
(cd clone && readme sh | grep '^pip ' | PIP_QUIET=1 PIP_NO_COMPILE=0 bash -ex)
rm -rf clone
python --version
pip freeze | grep -iE '^(jax|flax|tokenizers)=='
python -c "import importlib.util as u; assert not any(map(u.find_spec, ['configs', 'tensorflow', 'torch']))"
test "$(du -sm ../env | cut -f 1)" -lt 3300
readme python | python -
grep -q '"stage": "rl"' runs/demo/metrics.jsonl

pip uninstall --quiet --yes tcic-jax
pip install --quiet "git+file://$checkout"
mkdir photos holiday
cp coffee.jpg holiday
cp camera.jpg photo.jpg
python - >captions.csv <<'END'
from PIL import Image

print("image,caption,brand")
for name, caption in [("camera", "A man with a camera"), ("coffee", "A cup of coffee")]:
    for turn in range(7):
        Image.open(f"{name}.jpg").rotate(15 * turn - 45).save(f"photos/{name}{turn}.jpg")
        print(f"{name}{turn}.jpg,{caption} by Maker{turn}.,Maker{turn}")
END
printf 'image,brand\ncoffee.jpg,Zed & Co\n' >new.csv
python -m input_pipeline.extract --photos photos --out features.h5
readme sh | grep -vE '^(pip|make) ' | bash -ex
grep -i 'cup of coffee' holiday.csv
test -s report.html

python -m sfa_jax.main caption --workdir runs/shop holiday --facts-file new.csv | grep 'coffee by Zed & Co'
python -m vlm_jax.main caption --workdir runs/tuned holiday | grep -iE 'cup|coffee'

# Runs a server until the request after its command has been answered.
answer_of() {
  coproc SERVER { exec tcic-jax $1 --workdir runs/shop --port 0; }
  read -r line <&"${SERVER[0]}"
  python - "http${line##*http}$2" "${3:-}" <<'END' || true
import sys, urllib.request as web

ask = web.Request(sys.argv[1], sys.argv[2].encode() or None, {"content-type": "application/json"})
print(web.build_opener(web.ProxyHandler({})).open(ask).read().decode())
END
  kill "$SERVER_PID"
}
photo='{"type": "image_url", "image_url": {"url": "data:;base64,'$(base64 <coffee.jpg | tr -d '\n')'"}}'
chat='{"messages": [{"role": "user", "content": ['$photo']}], "facts": {"brand": "Zed"}}'
answer_of serve /v1/chat/completions "$chat" | grep 'coffee by Zed'
answer_of "review holiday --out reviewed.csv" "" | grep -c 'Sure ones'
