"""From a caption to its tokens and back, for training and scoring alike."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterable, Sequence

import regex

from input_pipeline.errors import UserError
from input_pipeline.text.treebank import BRACKET_OF_TOKEN, treebank_tokens, written_together

# Stored with every dataset, which keeps its version's rules. Raise it with any change to any token.
# Version 2 keeps other languages' apostrophes, lowers Turkish capitals rightly, and reads <unk>.
TOKENIZER_VERSION = 2
KINDS = ("words", "characters", "whitespace")
UNKNOWN_TOKEN = "<unk>"

_UNKNOWN_SPELLINGS = regex.compile(r"(<unk>|<unknown>|\[unk\])", regex.IGNORECASE)
_MARKERS = ("<pad>", "<start>", "<end>")
PLAIN_MARKS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2010": "-", "\u2011": "-", "\u00ad": None, "\ufeff": None}
)
_TURKISH_LETTER = regex.compile("[\u0131İğĞ]")

# One letter, with its marks, of a script that is written without spaces between words.
UNSPACED_LETTER = (
    r"(?:(?=[\p{L}\p{Nl}])"
    r"[\p{Han}\p{Hiragana}\p{Katakana}\u3006\u30fc\uff70\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*)"
)
_UNSPACED_LETTER = regex.compile(f"({UNSPACED_LETTER})")
_UNSPACED_TOKEN = regex.compile(rf"{UNSPACED_LETTER}|[\u3002\uff01\uff1f]")  # or a wide stop


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """
    Attributes:
      kind: "words" lowers the case, splits as the Penn Treebank does, and drops punctuation.
        "characters" also splits Chinese, Japanese, Thai and the like into their characters.
        "whitespace" trusts text that is already tokenized, and keeps its case and punctuation.
      sentence_ends: Whether full stops, and the other marks that end a sentence, are tokens.
      version: Of the rules.
    """

    kind: str = "words"
    sentence_ends: bool = False
    version: int = TOKENIZER_VERSION

    def __post_init__(self) -> None:
        if self.kind not in KINDS or self.version > TOKENIZER_VERSION:
            raise UserError(
                f"This release has no version {self.version} of the tokenizer {self.kind!r}. It "
                f"has {', '.join(KINDS)}, up to version {TOKENIZER_VERSION}. Install a newer one."
            )

    @property
    def unit(self) -> str:
        """What to call the tokens in a message."""
        return "characters" if self.kind == "characters" else "words"

    @property
    def for_scoring(self) -> "Tokenizer":
        """Published scores leave out sentence ends, even where a model writes them."""
        return dataclasses.replace(self, sentence_ends=False)

    def name_for(self, captions: Iterable[str]) -> str:
        """For a signature. Where later rules change no word, as in English, it is the first's."""
        if self.kind != "words":
            return f"{self.kind}{self.version}"
        first = dataclasses.replace(self, version=1)
        chunks = {chunk for caption in captions for chunk in caption.split()}
        same = all(first.split(chunk) == self.split(chunk) for chunk in chunks)
        return f"python-ptb{1 if same else self.version}"

    def split(self, caption: str) -> list[str]:
        """A caption's tokens. As words, "A dog's toy." is a, dog, 's, toy."""
        if self.kind != "whitespace":
            caption = self._lower(caption.translate(PLAIN_MARKS))
        rules = self.kind, self.version, self.sentence_ends
        chunks = unicodedata.normalize("NFC", caption).split()
        return [token for chunk in chunks for token in _split_chunk(chunk, *rules)]

    def join(self, tokens: Sequence[str]) -> str:
        """Tokens as people write them, in a way that `split` undoes."""
        if self.kind == "whitespace":
            return " ".join(tokens)
        parts, word = [], ""  # `word` is the text since the last space or unspaced character
        for token in tokens:
            written = BRACKET_OF_TOKEN.get(token, token)
            if word and not self._attaches(word, written):
                parts.append(" ")
                word = ""
            parts.append(written)
            word = written if self._has_unspaced(word, written) else word + written
        return "".join(parts)

    def _lower(self, text: str) -> str:
        if self.version == 1 or text.isascii():
            return text.lower()
        text = unicodedata.normalize("NFC", text)
        if _TURKISH_LETTER.search(text):
            text = text.replace("I", "\u0131")
        return text.lower().replace("i\u0307", "i")  # Python lowers İ to an i with a second dot

    def _has_unspaced(self, *tokens: str) -> bool:
        return self.kind == "characters" and any(map(_UNSPACED_TOKEN.fullmatch, tokens))

    def _attaches(self, left: str, right: str) -> bool:
        usual = written_together(left, right) or self._has_unspaced(left, right)
        return usual and self.split(left + right) == self.split(f"{left} {right}")


@functools.lru_cache(maxsize=1 << 16)
def _split_chunk(chunk: str, kind: str, version: int, sentence_ends: bool) -> tuple[str, ...]:
    """The tokens of some text between spaces."""
    if version > 1 and _UNKNOWN_SPELLINGS.fullmatch(chunk):
        return (UNKNOWN_TOKEN,)
    if kind == "whitespace":
        return () if chunk in _MARKERS else (chunk,)
    pieces = _UNKNOWN_SPELLINGS.split(chunk) if version > 1 else [chunk]
    if len(pieces) == 1 and kind == "characters":
        pieces = list(filter(None, _UNSPACED_LETTER.split(chunk)))
    if len(pieces) == 1:
        return tuple(treebank_tokens(chunk, version, sentence_ends))
    return tuple(t for piece in pieces for t in _split_chunk(piece, kind, version, sentence_ends))


WORDS = Tokenizer()
tokenize = WORDS.split
