"""Which font to install for a piece of text."""

import collections
import unicodedata

_CJK = "Noto Sans CJK (on Debian, Ubuntu and Colab: apt install fonts-noto-cjk)"
_CJK_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL")


def fonts_for(text: str) -> dict[str, str]:
    """For each script in `text` but Latin, the font to install and its commonest letter."""
    fonts: dict[str, str] = {}
    for letter, _ in collections.Counter(text).most_common():
        # A letter's name starts with its script, as in "ARABIC LETTER ALEF".
        script = unicodedata.name(letter, "LATIN").split()[0]
        if unicodedata.category(letter) in ("Ll", "Lu", "Lo") and script != "LATIN":
            fonts.setdefault(_CJK if script in _CJK_SCRIPTS else _noto(script), letter)
    return fonts


def _noto(script: str) -> str:
    return (
        f"a Noto Sans font for {script.title()} "
        "(on Debian, Ubuntu and Colab: apt install fonts-noto-core)"
    )
