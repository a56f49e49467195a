"""The official tokenizer: Stanford's, less punctuation."""

from collections.abc import Sequence
from pathlib import Path

from caption_core.scoring.java import filter_lines


def java_tokens(captions: Sequence[str]) -> list[str]:
    """Each caption's tokens, joined by spaces as the scorers take them."""
    from pycocoevalcap.tokenizer import ptbtokenizer

    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    program = ["-cp", jar, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    dropped = set(ptbtokenizer.PUNCTUATIONS)
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in dropped)
        for line in filter_lines(program, captions)
    ]
