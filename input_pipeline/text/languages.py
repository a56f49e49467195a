"""Whether captions suit their tokenizer, and the tools that know only some languages."""

from collections.abc import Collection, Iterable, Sequence

import regex

from input_pipeline.errors import log
from input_pipeline.text.function_words import ENGLISH_FUNCTION_WORDS
from input_pipeline.text.tokenizer import UNSPACED_LETTER, Tokenizer

# English captions have over twice this share. Other languages share a few, such as "a" and "in".
_FUNCTION_WORD_SHARE = 0.2
# Longer than nearly any word, or a caption of one or two runs.
_UNSEGMENTED = regex.compile(rf"{UNSPACED_LETTER}{{12}}|^(?=.*{UNSPACED_LETTER}{{3}})\S+ ?\S*$")
_UNSEGMENTED_SHARE = 0.1


def uses_function_words(
    tokens: Iterable[str], function_words: Collection[str] = ENGLISH_FUNCTION_WORDS
) -> bool:
    """Whether the text is of the language that has these function words."""
    found = [token.lower() in function_words for token in tokens]
    return sum(found) >= _FUNCTION_WORD_SHARE * len(found)


def is_latin_script(tokens: Iterable[str]) -> bool:
    found = [token.isascii() or bool(regex.search(r"\p{Latin}", token)) for token in tokens]
    return 2 * sum(found) >= len(found)


def warn_of_unsegmented(captions: Sequence[str], tokenizer: Tokenizer, what: str) -> None:
    """`what` names the captions, in the plural."""
    if tokenizer.kind == "characters":
        return
    found = [text for text in captions if not text.isascii() and _UNSEGMENTED.search(text)]
    if len(found) > _UNSEGMENTED_SHARE * len(captions):
        log.warning(
            f"warning: {len(found):,} of {len(captions):,} {what} have no spaces between their "
            f"words ({found[0][:20]}), so each phrase counts as one word, and hardly any will "
            "match. Give `prepare` or `score` the flag --tokens characters."
        )
