"""Finds installed fonts for the letters that matplotlib's own font lacks."""

import contextlib
import unicodedata

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from caption_core.report.font_names import fonts_for
from input_pipeline.errors import log


def add_fallback_fonts(figure: Figure) -> None:
    """Give the figure's text the fonts that it needs, or warn, and name those to install."""
    texts = figure.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    if mpl.__version_info__ < (3, 11) and any(map(_needs_shaping, letters)):
        log.warning(
            f"matplotlib {mpl.__version__} cannot join or order this language's letters. "
            'Install one that can: pip install "matplotlib>=3.11"'
        )
    missing = letters - _drawn_by(font_manager.findfont(font_manager.FontProperties()), letters)
    if not missing:
        return
    drawn = {family: _drawn_by(file, missing) for family, file in _installed_fonts().items()}
    lacking = [text for text in texts if missing & set(text.get_text())]
    families = []
    # The widest cover first. Of equals, a sans-serif one, and for Chinese the simplified forms.
    for family in sorted(drawn, key=lambda f: (-len(drawn[f]), "Sans" not in f, "SC" not in f, f)):
        if drawn[family] & missing:
            families.append(family)
            missing -= drawn[family]
    for text in lacking:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    for font in fonts_for("".join(sorted(missing))):
        log.warning(f"No installed font has some of this figure's letters. Install {font}.")


def _needs_shaping(letter: str) -> bool:
    """Right-to-left letters, and the vowel signs of Indian scripts."""
    return unicodedata.bidirectional(letter) in ("R", "AL") or unicodedata.category(letter) == "Mc"


def _drawn_by(font_file: str, letters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(font_file)
    except OSError:  # removed since matplotlib listed it
        return set()
    return {letter for letter in letters if font.get_char_index(ord(letter))}


def _installed_fonts() -> dict[str, str]:
    """From each family to a file of its upright face."""
    manager = font_manager.fontManager
    # matplotlib lists the fonts once, and so misses one that was installed on our advice.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError):  # it cannot use bitmap fonts
            manager.addfont(file)
    return {
        font.name: font.fname
        for font in manager.ttflist
        # "Last Resort" has a placeholder for every letter.
        if font.style == "normal" and "LastResort" not in font.name.replace(" ", "")
    }
