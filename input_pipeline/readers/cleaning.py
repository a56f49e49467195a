"""Takes out of captions what programs left there: special tokens, echoed prompts and HTML."""

import html
import itertools
import re
from collections.abc import Collection, Sequence

import regex

from input_pipeline.errors import UserError
from input_pipeline.readers.records import ReadingReport

_WORDS = "sos|bos|eo[a-z]|start|end|pad|cls|sep"
# As <|im_end|>, <end_of_turn> or </s>; but <unk>, <PERSON> and <my_dog> stand for words.
_SPECIAL = r"[<\[](?=[^<>\[\] ]*[|\uff5c])[^<>\[\] ]++[>\]]"
_PARTS = rf"{_WORDS}|begin|turn|text|im|image|img|vision|token|utterance|think|answer|caption|extra"
_SPECIAL += rf"|<(?!unk)(?=[/a-z]*+_)(?=[\w/]*(?<![a-z])(?:{_PARTS})(?![a-z]))[\w/]++>"
_SPECIAL += r"|\[\w*token_\d+\]"
_NAMED = rf"</?(?:{_WORDS}|s|beg|null|image|(?:start|end)oftext)>|\[(?:{_WORDS})\]|###"
MARKERS = regex.compile(rf"(?i)(?:\s*+(?:{_SPECIAL}|{_NAMED}|\b(?:start|end)seq(?:uence)?\b))++")
_TRAILING = regex.compile(rf"{MARKERS.pattern}[\s.]*", regex.REVERSE)
# A sign may say these, so they are markers only where most captions have them.
WORDLIKE_MARKERS = re.compile(r"(?i)^<go>|</?stop>[\s.]*$")
# A model that was not stopped goes on after these.
_END = re.compile(r"<\|?(?:im_end|eot_id|end_?of_?(?:text|turn|utterance))\|?>|<\|end\|>|</s>")
# Where a chat template opens the answer.
_ANSWER = regex.compile(
    r"(?:\|>|<start_of_turn>|<\|turn>)(?:assistant|model)\b(?:<\|end_header_id\|>)?"
    r"|<[|\uff5c](?i:assistant|chatbot_token)[|\uff5c]>|\[/INST\]"
    r"|### Response:(?<=(?:^|### Instruction:(?s:.*)|\n\s*)### Response:)"
    r"|\bASSISTANT:(?<=(?:^|[.>]\s*)USER:(?s:.*))"
)
# Decoding may have dropped the tokens around the roles, which leaves words that anyone might type.
_BARE_CHAT = re.compile(
    r"(?is)\A(?:(?>(?:.*?[\n>.#] ?)??(?:user|human)[:\n]).*?(?:assistant(?::|\n|$)|\nmodel(?:\n|$))"
    r"|\W*+q(?:uestion)?[:\n].*?\b(?:answer|a):|(?:assistant[:\n]|answer:|caption:)"
    r"|.*?\b(?-i:ASSISTANT:))"
)
_ASKS = re.compile(
    r"(?i)(?:please|describe|write|generate|provide|give|tell|explain|what is|can you)\b"
    r"(?:[^.?!:\n]*+[.?!:\n]+(?=\s*\w))?"
)
# One whose end was cut off must have a quoted attribute, unlike "x<y and z=1".
_TAG = regex.compile(
    r"""<(/?)([a-zA-Z][\w:]*+)(\s++(?:[\w:-]++=|[^<>=]*+=(?=["']))(?:"[^"<]*"|[^<>])*+|\s*+/)?"""
    r"""\s*(?:>|$(?<==["'][^<>]*))"""
)
_UNSHOWN = re.compile(
    r"(?is)<!--(?:(?!<!--).)*?-->|<!doctype[^<>]*>|<(script|style)\b[^<>]*+>(?:(?!<\1).)*?</\1>"
)
_LEFT_OPEN = {"br", "p", "li", "ul", "hr", "div"}
_WITHIN_WORDS = {"a", "b", "i", "u", "em", "strong", "span", "font", "sub", "sup", "small", "mark"}


def cleaned(caption: str, prompt: str, report: ReadingReport) -> str:
    """`prompt` is what the caption's row says that the model was asked, or empty."""
    if not prompt and not re.search(r"[<\[&:#*]|(?i:seq)", caption):
        return caption
    for change, step in (
        ("terminal colours were dropped", lambda text: re.sub(r"\x1b\[[\d;]*m", "", text)),
        ("echoed prompt or reasoning was dropped", lambda text: _answer(text, prompt)),
        ("start or end markers were dropped", _without_markers),
        ("HTML entities were read", _unescaped),
        ("HTML tags were dropped", _without_tags),
        ("bold marks were dropped", lambda text: re.sub(r"\*\*(\w[^*]*+)\*\*", r"\1", text)),
    ):
        if (changed := step(caption).strip()) != caption:
            report.count(f"captions whose {change}")
            caption = changed
    return caption


def cleaned_together(
    captions: Sequence[str], where: object, shared_opening: str | None, report: ReadingReport
) -> Sequence[str]:
    """Drops what one caption cannot settle, where most of a file's two or more have it."""
    for change, pattern in (
        ("echoed prompt or reasoning", _BARE_CHAT),
        ("marker", WORDLIKE_MARKERS),
    ):
        distinct = set(captions) - {""}
        rest = {c: pattern.sub("", c) for c in distinct if pattern.search(c)}
        if len(rest) > max(1, len(distinct) / 2):
            captions = _replaced(captions, rest, change, report)
    openings = {} if shared_opening == "keep" else _suspect_openings(captions)
    if openings and shared_opening is None:
        raise UserError(
            f"{where}: captions start with {min(openings.values())!r:.200}, which may be an echoed "
            "prompt. Say what to do with --shared-opening drop or --shared-opening keep."
        )
    rest = {caption: caption.removeprefix(opening) for caption, opening in openings.items()}
    return _replaced(captions, rest, "opening", report)


def _replaced(
    captions: Sequence[str], rest: dict[str, str], what: str, report: ReadingReport
) -> list[str]:
    for _ in filter(rest.__contains__, captions):
        report.count(f"captions whose {what} was dropped")
    return [rest.get(caption, caption).strip() for caption in captions]


def _suspect_openings(captions: Collection[str]) -> dict[str, str]:
    """For each caption, what may be an echoed prompt, if most of three or more have one.

    That is the whole sentences that all start with, or else a first sentence that asks for a text.
    """
    if len(distinct := set(captions) - {""}) < 3:
        return {}
    letters = zip(min(distinct), max(distinct), strict=False)
    start = "".join(a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], letters))
    shared = re.match(r"(?s).*(?:\D[.?!:\u3002\uff1f\uff1a]|\n)", start)
    shared = shared or (_ASKS.match(start) and re.match(r".* .* ", start))
    if shared and (" " in shared[0].strip() or not shared[0].isascii()):
        return dict.fromkeys(distinct, shared[0])
    asked = {c: found[0] for c in distinct if (found := _ASKS.match(c)) and " " in found[0]}
    return asked if len(asked) > len(distinct) / 2 else {}


def _answer(text: str, prompt: str) -> str:
    _, *answers = _ANSWER.split(text)
    if len(answers) > 1:
        raise ValueError(f"its chat has {len(answers)} answers, not one caption")
    if answers:
        text = answers[0]
    elif prompt.endswith((*".?!:\n",)) or text.startswith(f"{prompt}\n"):
        text = text.removeprefix(prompt)
    return text.rpartition("</think>")[2]


def _without_markers(text: str) -> str:
    text = text[leading.end() :] if (leading := MARKERS.match(text)) else text
    text = text if "<s>" in text else _END.split(text)[0]
    return text[: trailing.start()] if (trailing := _TRAILING.match(text)) else text


def _unescaped(text: str) -> str:
    """Unlike a browser, it needs the semicolon: "R&D&copy" stays. Pages often escape twice."""
    return re.sub(r"&(?:amp;)*(#?\w+;)", lambda entity: html.unescape(f"&{entity[1]}"), text)


def _without_tags(text: str) -> str:
    """A word in angle brackets is a tag if it is closed, has attributes, or HTML leaves it open."""
    text = _UNSHOWN.sub(" ", text)
    closed = {name.lower() for end, name, rest in _TAG.findall(text) if end or rest}
    opening = {name.lower() for name in re.findall(r"(?<!\w)<(\w+)>\w", text)}  # as in "<b>A dog"
    names = closed | _LEFT_OPEN | (_WITHIN_WORDS if closed else _WITHIN_WORDS & opening)

    def replacement(tag: regex.Match[str]) -> str:
        name = tag[2].lower()
        return tag[0] if name not in names else "" if name in _WITHIN_WORDS else " "

    return _TAG.sub(replacement, text)
