"""The tokenizer that suits some captions, and whether tools for English suit them."""

from collections.abc import Collection, Iterable, Sequence

import regex

from input_pipeline.text.function_words import ENGLISH_FUNCTION_WORDS
from input_pipeline.text.tokenizer import UNSPACED_LETTER, Tokenizer

# English captions have over twice this share. Other languages share a few, such as "a" and "in".
_FUNCTION_WORD_SHARE = 0.2
_LONGER_THAN_A_WORD = regex.compile(rf"{UNSPACED_LETTER}{{12}}")
_PHRASE = regex.compile(rf"{UNSPACED_LETTER}{{3}}")
_UNSEGMENTED_SHARE = 0.1
_STOP = regex.compile(r"\p{STerm}")
_STOP_AND_MORE = regex.compile(r"\p{STerm}[^\w\p{STerm}]*\w")
_PARAGRAPH_SHARE = 0.25


def choose_tokenizer(
    captions: Sequence[str], kind: str | None = None, sentence_ends: bool | None = None
) -> tuple[Tokenizer, list[str]]:
    """The tokenizer for these captions, and a sentence on each unusual choice that was made.

    `kind` and `sentence_ends` are the user's flags. Those left at None follow from the captions.
    """
    reasons = []
    if kind is None and is_unsegmented(captions):
        kind = "characters"
        reasons.append(
            "Captions are split into characters, as they have no spaces between their words. "
            "--tokens overrides that."
        )
    kind = kind or "words"
    if sentence_ends is None and kind != "whitespace" and _are_paragraphs(captions):
        sentence_ends = True
        reasons.append(
            "Full stops are kept as tokens, as many captions have several sentences. "
            "--no-sentence-ends overrides that."
        )
    return Tokenizer(kind, bool(sentence_ends)), reasons


def is_unsegmented(captions: Sequence[str]) -> bool:
    """Whether splitting at spaces would take whole phrases for words, as in written Chinese."""
    found = sum(
        bool((_PHRASE if len(text.split()) < 3 else _LONGER_THAN_A_WORD).search(text))
        for text in captions
        if not text.isascii()
    )
    return found > _UNSEGMENTED_SHARE * len(captions)


def _are_paragraphs(captions: Sequence[str]) -> bool:
    split = Tokenizer(sentence_ends=True).split  # which knows that "Dr." ends no sentence
    found = sum(
        any(map(_STOP.fullmatch, split(text)[:-1]))
        for text in filter(_STOP_AND_MORE.search, captions)
    )
    return found > _PARAGRAPH_SHARE * len(captions)


def uses_function_words(
    tokens: Iterable[str], function_words: Collection[str] = ENGLISH_FUNCTION_WORDS
) -> bool:
    """Whether the text is of the language that has these function words."""
    found = [token.lower() in function_words for token in tokens]
    return sum(found) >= _FUNCTION_WORD_SHARE * len(found)


def is_latin_script(tokens: Iterable[str]) -> bool:
    found = [token.isascii() or bool(regex.search(r"\p{Latin}", token)) for token in tokens]
    return 2 * sum(found) >= len(found)
