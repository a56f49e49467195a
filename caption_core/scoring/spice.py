"""SPICE (Anderson et al., 2016), where the user has installed what it needs."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from caption_core.scoring.java import JavaError, java_version, run_java
from caption_core.scoring.metric import Metric, mean_of

_CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")
_NEWEST_JAVA = 11


def spice(captions: Sequence[str], references: Sequence[Sequence[str]]) -> Metric:
    """Of tokenized captions."""
    from pycocoevalcap.spice import spice as wrapper  # only its Spice() downloads

    jar = Path(wrapper.__file__).with_name(wrapper.SPICE_JAR)
    _check_installation(jar.parent / "lib")
    items = [
        {"image_id": image, "test": caption, "refs": list(texts)}
        for image, (caption, texts) in enumerate(zip(captions, references, strict=True))
    ]
    with tempfile.TemporaryDirectory() as folder:
        request, answer = Path(folder, "captions.json"), Path(folder, "scores.json")
        request.write_text(json.dumps(items))
        run_java(["-Xmx8G", "-jar", jar, request, "-out", answer, "-silent"])
        try:
            found = {
                i["image_id"]: i["scores"]["All"]["f"] for i in json.loads(answer.read_bytes())
            }
            return mean_of(np.asarray_chkfinite([found[n] for n in range(len(items))], float))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise JavaError(f"it did not score every image ({error!r})") from None


def _check_installation(libraries: Path) -> None:
    causes = []
    if not all((libraries / name).is_file() for name in _CORENLP_JARS):
        causes.append(
            "it needs CoreNLP 3.6.0's jars, which "
            "`python -m pycocoevalcap.spice.get_stanford_models` downloads"
        )
    if (version := java_version()) > _NEWEST_JAVA:
        causes.append(f"it needs Java 8 or {_NEWEST_JAVA} first on the PATH, which has {version}")
    if causes:
        raise JavaError("; ".join(causes))
