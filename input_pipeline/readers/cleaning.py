"""Takes out of captions what programs left there: special tokens, echoed prompts and HTML."""

import html
import itertools
import re
from collections.abc import Collection

import regex

from input_pipeline.readers.records import ReadingReport

_WORDS = "sos|bos|eos|eot|start|end|pad|cls|sep"
# As <|im_end|>, <end_of_turn> or </s>; but <unk> and <PERSON> stand for words.
_SPECIAL = r"[<\[](?=[^<>\[\] ]*[|\uff5c])[^<>\[\] ]++[>\]]|<(?!unk)(?=/?[a-z]++_)[\w/]++>"
_NAMED = rf"</?(?:{_WORDS}|s|eoc|go|beg|stop|null|image|(?:start|end)oftext)>|\[(?:{_WORDS})\]"
MARKERS = regex.compile(rf"(?i)(?:\s*+(?:{_SPECIAL}|{_NAMED}|\b(?:start|end)seq(?:uence)?\b))++")
_TRAILING = regex.compile(rf"{MARKERS.pattern}[\s.]*", regex.REVERSE)
# Where a chat template opens the answer. Decoding may have dropped the tokens around the role.
_ANSWER = regex.compile(
    r"(?:\|>|<start_of_turn>|<\|turn>)(?:assistant|model)\b(?:<\|end_header_id\|>)?"
    r"|<[|\uff5c](?i:assistant|chatbot_token)[|\uff5c]>|\[/INST\]|\bASSISTANT:|### Response:"
)
_QUESTION = re.compile(r"(?i)(?:^|[\n>.#] ?)(?:system|user|human|question|q)(?::|\n)")
_BARE_ANSWER = re.compile(r"(?i)assistant(?::|\n|$)|\nmodel(?:\n|$)|\b(?:answer|a):")
_TAG = re.compile(r"<(/?)([a-zA-Z][\w:]*+)(\s[^<>=]*+=[^<>]*+|\s*+/)?\s*>")
_UNSHOWN = re.compile(r"(?is)<!--.*?(?:-->|$)|<!doctype[^<>]*>|<(script|style)\b.*?(?:</\1>|$)")
_LEFT_OPEN = {"br", "p", "li", "hr", "div", "b", "i"}
_WITHIN_WORDS = {"a", "b", "i", "u", "em", "strong", "span", "font", "sub", "sup", "small", "mark"}


def cleaned(caption: str, prompt: str, report: ReadingReport) -> str:
    """`prompt` is what the caption's row says that the model was asked, or empty."""
    if not prompt and not re.search(r"[<\[&:\n]|(?i:seq)", caption):
        return caption
    for change, step in (
        ("terminal colours were dropped", lambda text: re.sub(r"\x1b\[[\d;]*m", "", text)),
        ("echoed prompt or reasoning was dropped", lambda text: _answer(text, prompt)),
        ("start or end markers were dropped", _without_markers),
        ("HTML entities were read", _unescaped),
        ("HTML tags were dropped", _without_tags),
    ):
        if (changed := step(caption).strip()) != caption:
            report.count(f"captions whose {change}")
            caption = changed
    return caption


def shared_opening(captions: Collection[str]) -> str:
    """The whole sentences or lines that start all of three or more different captions."""
    distinct = list(set(captions) - {""})
    letters = zip(min(distinct), max(distinct), strict=False) if len(distinct) > 2 else ()
    start = "".join(a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], letters))
    found = re.match(r"(?s).*(?:\D[.?!:\u3002\uff1f\uff1a]|\n)", start)
    is_sentence = found and (" " in found[0].strip() or not found[0].isascii())
    return found[0] if found and is_sentence else ""


def _answer(text: str, prompt: str) -> str:
    _, *answers = _ANSWER.split(text)
    if len(answers) > 1:
        raise ValueError(f"its chat has {len(answers)} answers, not one caption")
    if answers:
        text = answers[0]
    elif (asked := _QUESTION.search(text)) and (role := _BARE_ANSWER.search(text, asked.end())):
        text = text[role.end() :]
    elif prompt.endswith((*".?!:\n",)) or text.startswith(f"{prompt}\n"):
        text = text.removeprefix(prompt)
    return text.rpartition("</think>")[2]


def _without_markers(text: str) -> str:
    start = leading.end() if (leading := MARKERS.match(text)) else 0
    return text[start : trailing.start() if (trailing := _TRAILING.match(text, start)) else None]


def _unescaped(text: str) -> str:
    """Unlike a browser, it needs the semicolon: "R&D&copy" stays. Pages often escape twice."""
    return re.sub(r"&(?:amp;)*(#?\w+;)", lambda entity: html.unescape(f"&{entity[1]}"), text)


def _without_tags(text: str) -> str:
    """A word in angle brackets is a tag if it is closed, has attributes, or HTML leaves it open."""
    text = _UNSHOWN.sub(" ", text)
    names = _LEFT_OPEN | {name.lower() for end, name, rest in _TAG.findall(text) if end or rest}

    def replacement(tag: re.Match[str]) -> str:
        name = tag[2].lower()
        return tag[0] if name not in names else "" if name in _WITHIN_WORDS else " "

    return _TAG.sub(replacement, text)
