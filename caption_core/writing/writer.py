"""Writes a model's plain tokens with the case and punctuation of its training captions.

Two small classifiers read the neighbouring words. One chooses what stands in each gap between
tokens, and the other each word's case. The text always splits into the tokens that it was given.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import regex

from caption_core.writing.logistic import Case, Logistic
from input_pipeline.text.alignment import Aligned, align, tidied
from input_pipeline.text.tokenizer import UNKNOWN_TOKEN, Tokenizer
from input_pipeline.text.treebank import BRACKET_OF_TOKEN
from input_pipeline.text.vocabulary import Vocabulary

_MOST_TOKENS = 100_000  # to fit the classifiers to; spellings come from all the captions
_MOST_GAPS = 24  # kinds of gap
_PLAIN = "plain"  # the gap that `Tokenizer.join` leaves: a space, or nothing
_CASES = {"lower": str.lower, "title": str.capitalize, "upper": str.upper}
_STOP = regex.compile(r"\p{STerm}")
_UNPAIRED = regex.compile(r" ?\p{Terminal_Punctuation} ?")
# Single quotes are apart, since one that closes may be an apostrophe.
_PAIRED = regex.compile(r'["\p{Pi}\p{Pf}\p{Ps}\p{Pe}--\u2018\u2019]', regex.VERSION1)
_OPENING_QUOTE, _CLOSING_QUOTE = regex.compile(r"\u2018|(?:^| )'$"), regex.compile(r"['\u2019]")

# Features that name at most one word for each choice, so that no two words can be set side by side.
_LONE_GAP_FEATURE = regex.compile(r"(start|end|quotes|phrase)\b.*|left \S+")
_LONE_CASE_FEATURE = regex.compile(r"(first|gap|usually|word|around)\b.*")


class _Draft(NamedTuple):
    """A caption's gaps so far."""

    gaps: tuple[str, ...] = ()
    log_probability: float = 0.0
    in_quotes: bool = False
    phrase_length: int = 0  # the tokens since the last mark

    def then(self, left: str, gap: str, log_probability: float = 0.0) -> "_Draft":
        return _Draft(
            (*self.gaps, gap),
            self.log_probability + log_probability,
            _in_quotes_after(left, gap, self.in_quotes),
            self.phrase_length + 1 if gap == _PLAIN else 1,
        )


@dataclasses.dataclass(frozen=True)
class Writer:
    """
    Attributes:
      tokenizer: The model's.
      gaps: Chooses the text before each token, and after the last.
      cases: Chooses a word's case: lower, title, upper or mixed.
      usual_cases: Each word's commonest case inside a sentence.
      spellings: Under "case word", those that do not follow from the two, such as "iPhone".
    """

    tokenizer: Tokenizer
    gaps: Logistic
    cases: Logistic
    usual_cases: dict[str, str]
    spellings: dict[str, str]

    @classmethod
    def learn(cls, captions: Sequence[tuple[int, str]], vocabulary: Vocabulary) -> "Writer":
        """From shuffled captions, each after the number of its photo.

        It keeps only words that the model knows, and their neighbours only as two photos have them.
        """
        tokenizer, known = vocabulary.tokenizer, set(vocabulary.known_words)
        aligned, photos = [], []
        # Tokens that the user split keep their case and punctuation by themselves.
        for photo, caption in captions if tokenizer.kind != "whitespace" else ():
            if (found := align(tidied(caption), tokenizer)) and found.tokens:
                tokens = [token if token in known else UNKNOWN_TOKEN for token in found.tokens]
                pairs = zip(found.gaps, _plain_gaps(found.tokens, tokenizer), strict=True)
                gaps = [_PLAIN if gap == plain else gap for gap, plain in pairs]
                aligned.append(Aligned(tokens, found.spellings, gaps))
                photos.append(photo)
        usual, spellings = _lexicon(aligned)
        totals = itertools.accumulate(len(caption.tokens) for caption in aligned)
        sample = aligned[: sum(total <= _MOST_TOKENS for total in totals)]
        gap_cases = [
            case
            for photo, caption in zip(photos, _evenly_spaced(sample), strict=False)
            for case in _gap_cases(caption, photo)
        ]
        word_cases = [
            Case(_case_features(tokens, gaps, n, usual), _case_of(spelling), photo)
            for photo, (tokens, written, gaps) in zip(photos, sample, strict=False)
            for n, spelling in enumerate(written)
            if _has_case(tokens[n])
        ]
        classifiers = Logistic.fit(gap_cases, _MOST_GAPS), Logistic.fit(word_cases, len(_CASES) + 1)
        return cls(tokenizer, *classifiers, usual, spellings)

    def without_phrases(self) -> "Writer":
        """For one whose weights may come from a single photo. Equal weights link words, too."""

        def lone(model: Logistic, pattern: regex.Pattern[str]) -> Logistic:
            names = sorted(filter(pattern.fullmatch, model.weights))
            return Logistic(model.labels, {name: model.weights[name] for name in names})

        gaps, cases = lone(self.gaps, _LONE_GAP_FEATURE), lone(self.cases, _LONE_CASE_FEATURE)
        return dataclasses.replace(self, gaps=gaps, cases=cases)

    def document(self) -> dict[str, Any]:
        """Sorted, since words in the order that they were met in would spell the captions."""
        words = {k: dict(sorted(getattr(self, k).items())) for k in ("usual_cases", "spellings")}
        return {"gaps": vars(self.gaps), "cases": vars(self.cases), **words}

    @classmethod
    def of_document(cls, document: dict[str, Any], tokenizer: Tokenizer) -> "Writer":
        classifiers: dict[str, Any] = {
            name: Logistic(**document[name]) for name in ("gaps", "cases")
        }
        return cls(tokenizer, **(document | classifiers))

    def write(self, tokens: Sequence[str]) -> str:
        if tokens and self.gaps.labels and (draft := self._punctuate(tokens)):
            pairs = zip(draft.gaps, _plain_gaps(tokens, self.tokenizer), strict=True)
            gaps = [plain if gap == _PLAIN else gap for gap, plain in pairs]
            words = [self._spell(tokens, draft.gaps, n) for n in range(len(tokens))]
            text = "".join(map(str.__add__, gaps, [*words, ""]))
            if self.tokenizer.split(text) == list(tokens):
                return text
        return self.tokenizer.join(tokens)

    def _punctuate(self, tokens: Sequence[str]) -> _Draft | None:
        """Follows the likeliest draft inside quotes and outside them, so that all quotes close."""
        drafts, padded = {False: _Draft()}, ["", *map(_text_of, tokens), ""]
        for left, right in itertools.pairwise(padded):
            longer: list[_Draft] = []
            for draft in drafts.values():
                best: dict[bool, _Draft] = {}
                for gap, log_probability in self.gaps.predict(_gap_features(tokens, draft)):
                    in_quotes = _in_quotes_after(left, gap, draft.in_quotes)
                    if in_quotes not in best and _fits(left, gap, right, self.tokenizer):
                        best[in_quotes] = draft.then(left, gap, log_probability)
                longer += best.values() or [draft.then(left, _PLAIN)]
            longer.sort(key=lambda draft: draft.log_probability, reverse=True)
            drafts = {draft.in_quotes: draft for draft in reversed(longer)}
        return drafts.get(False)

    def _spell(self, tokens: Sequence[str], gaps: Sequence[str], n: int) -> str:
        token = tokens[n]
        if not _has_case(token):
            return _text_of(token)
        cases = [
            x for x, _ in self.cases.predict(_case_features(tokens, gaps, n, self.usual_cases))
        ]
        if self.usual_cases.get(token, "lower") != "lower" and _starts_sentence(tokens, gaps, n):
            cases.insert(0, self.usual_cases[token])  # "TV", and not "Tv"
        spellings = (self.spellings.get(f"{c} {token}") or _in_case(token, c) for c in cases)
        return next((s for s in spellings if s and self.tokenizer.split(s) == [token]), token)


def _lexicon(captions: Sequence[Aligned]) -> tuple[dict[str, str], dict[str, str]]:
    """A `Writer`'s `usual_cases` and `spellings`."""
    counts = collections.Counter(
        (token, spelling, _starts_sentence(tokens, gaps, n))
        for tokens, spellings, gaps in captions
        for n, (token, spelling) in enumerate(zip(tokens, spellings, strict=True))
        if _has_case(token)
    )
    usual, spellings = {}, {}
    for (token, spelling, is_first), _ in reversed(counts.most_common()):
        spellings[_case_of(spelling), token] = spelling
        if not is_first:
            usual[token] = _case_of(spelling)
    return usual, {f"{c} {t}": text for (c, t), text in spellings.items() if text != _in_case(t, c)}


def _evenly_spaced(captions: Sequence[Aligned]) -> list[Aligned]:
    """Each inner mark takes its commonest spacing, or "a,b" and "a, b" would split its votes."""
    counts = collections.Counter(gap for caption in captions for gap in caption.gaps[1:-1])
    commonest = {gap.strip(): gap for gap, _ in reversed(counts.most_common())}
    usual = {gap: commonest[gap.strip()] for gap in counts if _UNPAIRED.fullmatch(gap)}
    return [
        Aligned(tokens, spellings, [first, *(usual.get(gap, gap) for gap in inner), last])
        for tokens, spellings, (first, *inner, last) in captions
    ]


def _gap_cases(caption: Aligned, photo: int) -> Iterator[Case]:
    draft = _Draft()
    for left, gap in zip(["", *caption.tokens], caption.gaps, strict=True):
        yield Case(_gap_features(caption.tokens, draft), gap, photo)
        draft = draft.then(left, gap)


def _gap_features(tokens: Sequence[str], draft: _Draft) -> list[str]:
    """For the draft's next gap. Those at the caption's two ends share none with the others."""
    n = len(draft.gaps)
    before, left, right, after = (_token_at(tokens, place) for place in range(n - 2, n + 2))
    if not left:
        return ["start", f"start {right}"]
    quotes = f"quotes {draft.in_quotes}"
    if not right:
        return ["end", f"end {left}", f"end {quotes}", f"end, start {draft.gaps[0]}"]
    previous = draft.gaps[-1] if before else "start"
    return [
        quotes,
        f"left {left}",
        f"right {right}",
        f"between {left} {right}",
        f"before {before}",
        f"after {after}",
        f"left ending {left[-2:]}",
        f"right ending {right[-2:]}",
        f"previous {previous} {left}",
        f"phrase {min(draft.phrase_length, 12)} {previous}",
    ]


def _case_features(
    tokens: Sequence[str], gaps: Sequence[str], n: int, usual_cases: dict[str, str]
) -> list[str]:
    left, word, right = (_token_at(tokens, place) for place in range(n - 1, n + 2))
    usual = usual_cases.get(word)
    if _starts_sentence(tokens, gaps, n):
        return ["first", f"first {n > 0}", f"first, usually {usual}", f"first word {word}"]
    return [
        f"gap {gaps[n]}",
        f"usually {usual}",
        f"usually {usual} {gaps[n]}",
        f"word {word}",
        f"left {left} {word}",
        f"right {word} {right}",
        f"around {usual_cases.get(left)} {usual_cases.get(right)}",
    ]


def _token_at(tokens: Sequence[str], place: int) -> str:
    return tokens[place] if 0 <= place < len(tokens) else ""


def _starts_sentence(tokens: Sequence[str], gaps: Sequence[str], n: int) -> bool:
    return n == 0 or _is_after_stop(tokens[n - 1], gaps[n])


@functools.lru_cache(maxsize=1 << 16)
def _is_after_stop(left: str, gap: str) -> bool:
    return bool(_STOP.fullmatch(left) or _STOP.search(gap))


@functools.lru_cache(maxsize=1 << 16)
def _in_quotes_after(left: str, gap: str, in_quotes: bool) -> bool:
    if not in_quotes and (left[-1:].isnumeric() or left == UNKNOWN_TOKEN):
        gap = gap.lstrip('"\u201d')  # inches
    if _OPENING_QUOTE.search(gap):
        return True
    if _CLOSING_QUOTE.search(gap):
        return False
    return in_quotes ^ (len(_PAIRED.findall(gap)) % 2 == 1)


def _plain_gaps(tokens: Sequence[str], tokenizer: Tokenizer) -> list[str]:
    return ["", *(_plain_gap(*pair, tokenizer) for pair in itertools.pairwise(tokens)), ""]


@functools.lru_cache(maxsize=1 << 16)
def _plain_gap(left: str, right: str, tokenizer: Tokenizer) -> str:
    return " " if " " in tokenizer.join([left, right]) else ""


@functools.lru_cache(maxsize=1 << 16)
def _fits(left: str, gap: str, right: str, tokenizer: Tokenizer) -> bool:
    """A full stop does not fit after "etc.", nor after "st", of which it would become a part."""
    if gap == _PLAIN:
        return True
    if left.endswith(".") and gap.startswith("."):
        return False
    return tokenizer.split(left + gap + right) == tokenizer.split(f"{left} {right}")


def _text_of(token: str) -> str:
    return BRACKET_OF_TOKEN.get(token, token)


def _has_case(token: str) -> bool:
    return token != UNKNOWN_TOKEN and _text_of(token).islower()


def _case_of(spelling: str) -> str:
    if spelling.islower():
        return "lower"
    if spelling[0].isupper() and spelling[1:] == spelling[1:].lower():
        return "title"
    return "upper" if spelling.isupper() else "mixed"


def _in_case(token: str, case: str) -> str | None:
    return _CASES[case](token) if case in _CASES else None
