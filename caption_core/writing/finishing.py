"""What is done to a caption's text once the model has written it."""

import regex

from input_pipeline.text.tokenizer import UNSPACED_LETTER

_WORD = regex.compile(rf"{UNSPACED_LETTER}\p{{P}}*|(?:(?!{UNSPACED_LETTER})\S)+")
# Three small letters come before the stop, which "Dr." and "Mrs." lack.
_SENTENCES = regex.compile(r"(?s).*(?:[\p{Ll}\p{Lo}]{3}\p{STerm}(?= |$)|[\u3002\uff01\uff1f])")


def shortened(caption: str, max_words: int) -> str:
    """To as many whole sentences as fit, or if none does, to its first words."""
    words = list(_WORD.finditer(caption))
    if len(words) <= max_words:
        return caption
    text = caption[: words[max_words - 1].end()]
    return found[0] if (found := _SENTENCES.match(text)) else text.rstrip(",;:")


def led_by(lead: str, caption: str) -> str:
    return lead + " " * bool(lead[-1:].strip()) + caption


def as_spelt(word: str, caption: str) -> str | None:
    """A lower-case word as the caption has it."""
    edge = rf"(?!(?<=(?!{UNSPACED_LETTER})\w)(?!{UNSPACED_LETTER})\w)"
    found = regex.search(rf"(?i){edge}{regex.escape(word)}{edge}", caption)
    return found[0] if found else None
