"""How well case and punctuation come back on captions that the writer has not seen."""

import argparse
import json
import random
import time
from collections.abc import Sequence
from pathlib import Path

from caption_core.writing.writer import Writer
from input_pipeline.text.alignment import Aligned, align, tidied
from input_pipeline.text.languages import choose_tokenizer
from input_pipeline.text.vocabulary import Vocabulary


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.writing", description=__doc__)
    parser.add_argument("training", type=Path, help="lines of a photo's name, a tab and a caption")
    parser.add_argument("held_out", type=Path, help="another")
    rows, others = (
        [line.split("\t", 1) for line in path.read_text("utf-8").splitlines()]
        for path in vars(parser.parse_args()).values()
    )
    random.Random(0).shuffle(rows)
    training, held_out = ([caption for _, caption in each] for each in (rows, others))
    number_of = {name: number for number, (name, _) in enumerate(rows)}
    tokenizer, _ = choose_tokenizer(training)
    tokens = (token for caption in training for token in tokenizer.split(caption))
    vocabulary, start = Vocabulary.build(tokens, (), 2, tokenizer), time.process_time()
    writer = Writer.learn([(number_of[name], caption) for name, caption in rows], vocabulary)
    seconds, size = time.process_time() - start, len(json.dumps(writer.document()))
    print(f"Learnt from {len(training):,} captions in {seconds:.1f} s of CPU; {size / 1e3:.0f} kB")

    aligned = (align(tidied(text), tokenizer) for text in held_out)
    theirs = [caption for caption in aligned if caption and caption.tokens]
    texts = [writer.write(caption.tokens) for caption in theirs]
    pairs = [(a, b) for a, text in zip(theirs, texts, strict=True) if (b := align(text, tokenizer))]
    print(f"Tokens unchanged: {sum(a.tokens == b.tokens for a, b in pairs):,} of {len(theirs):,}")
    print(f"Whole caption right: {sum(a == b for a, b in pairs) / len(theirs):.1%}")
    print(f"Last mark right: {sum(a.gaps[-1] == b.gaps[-1] for a, b in pairs) / len(theirs):.1%}")
    _report("Inner marks", [(_marks(a), _marks(b)) for a, b in pairs])
    _report("Inner capitals", [(_capitals(a), _capitals(b)) for a, b in pairs])


def _marks(caption: Aligned) -> set[tuple[int, str]]:
    return {(n, gap.strip()) for n, gap in enumerate(caption.gaps[1:-1]) if gap.strip()}


def _capitals(caption: Aligned) -> set[tuple[int, str]]:
    return {(n, word) for n, word in enumerate(caption.spellings[1:]) if word != word.lower()}


def _report(title: str, pairs: Sequence[tuple[set, set]]) -> None:
    wanted, written = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    right = sum(len(theirs & ours) for theirs, ours in pairs)
    print(
        f"{title}: {right / max(1, wanted):.0%} of {wanted:,} found, and "
        f"{right / max(1, written):.0%} of the {written:,} written are right"
    )


if __name__ == "__main__":
    main()
