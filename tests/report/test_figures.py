import io
import itertools
import shutil
import subprocess
from unittest import mock

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.colors import same_color
from matplotlib.text import Text

from caption_core.report.figures import fonts
from caption_core.report.figures.style import HUES
from caption_core.report.figures.tags import Tags
from caption_core.report.names import standing_out
from input_pipeline import UserError
from tests.conftest import skip_or_fail
from tests.report import invented
from tests.report.conftest import SHORT_MARKUP


@pytest.mark.parametrize(
    ("picture", "run"),
    [("image", ()), ("words", 0), ("attention", 0), ("graph", 0), ("scenes", 1)],
)
def test_a_figure_renders_and_its_text_is_never_tex(marked_report, picture, run):
    figure = getattr(marked_report, f"draw_{picture}")(3, *([] if run == () else [run]))
    figure.savefig(io.BytesIO(), format="pdf")  # which the markup would stop, if it were TeX
    assert any(SHORT_MARKUP in text.get_text() for text in figure.findobj(Text))


def test_the_themes_figure_names_what_sets_each_apart(awkward_cases):
    labels = [SHORT_MARKUP + name for name in "abc"]
    texts = check_layout(invented.report_of(awkward_cases[:1], labels).draw_themes())
    assert [texts.count(label) for label in labels] == [6] * 3


def test_each_word_has_a_panel_with_what_stands_out_in_orange(world, report):
    reading, boxes = report._contents.runs[0].findings.images[1].reading, world.dataset[13].boxes
    figure = report.draw_words(report.names[1])
    assert [axes.get_title() for axes in figure.axes] == list(reading.words)
    for axes, weights in zip(figure.axes, reading.attention[0].weights, strict=True):
        assert all(same_color(p.get_edgecolor(), HUES["regions"]) for p in axes.patches)
        drawn = np.reshape([p.get_bbox().extents for p in axes.patches], (-1, 4))
        np.testing.assert_allclose(drawn, boxes[standing_out(weights)], atol=1e-6)
        assert bool(axes.get_xlabel()) == (not axes.patches)
        photo, shade = (image.get_array() for image in axes.images)
        assert photo.shape == (60, 120, 3)
        for y, x in [(20, 100), (100, 20), (96, 96)]:
            point = (np.array([x, y]) + 0.5) / len(shade)
            covered = ((boxes[:, :2] <= point) & (point < boxes[:, 2:])).all(axis=1).any()
            assert covered == (shade[y, x, 3] < 0.75)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_region_stands_out_only_well_above_an_even_share():
    for weights, expected in [([1], [0]), ([0.5, 0.5], []), ([0.25] * 4, []), ([0.1, 0.01], [])]:
        assert standing_out(np.array(weights)) == expected
    assert standing_out(np.array([0.3, 0.5, *[0.02] * 10])) == [1, 0]


def test_no_figure_names_a_grid_cell(awkward_cases):
    report = invented.report_of(*invented.extracted(awkward_cases[0][0]), families=["tcic"])
    for figure in (report.draw_image(), report.draw_attention(), report.draw_graph()):
        texts = [text.get_text() for text in figure.findobj(Text)]
        assert "dog?" in texts
        assert not [text for text in texts if "cell" in text or "unnamed object" in text]
    assert ("above" in texts, "below" in texts) == (True, False)


def test_the_table_holds_every_weight(report):
    groups = report._contents.runs[1].findings.images[2].reading.attention
    for axes, group in zip(report.draw_attention(2, run=1).axes, groups, strict=True):
        np.testing.assert_array_equal(axes.images[0].get_array(), group.weights)
        assert [label.get_text() for label in axes.get_xticklabels()] == group.names


def test_asking_for_what_is_not_there_says_what_is(report):
    for draw, message in [
        (lambda: report.draw_image(4), "from 0 to 3"),
        (lambda: report.draw_image("dog.jpg"), "one of its names"),
        (lambda: report.draw_words(0, run=2), "0 or 1"),
        (lambda: report.draw_graph(0, word=9), "no word 9"),
        (lambda: report.draw_graph(0, run=1), "reads no scene graph"),
    ]:
        with pytest.raises(UserError, match=message):
            draw()


def drawn_texts(figure):
    """Each text that is drawn, with its bounds in pixels."""
    with mock.patch.object(Text, "draw", autospec=True, side_effect=Text.draw) as draw:
        figure.draw_without_rendering()
    texts = {call.args[0] for call in draw.call_args_list}
    return {
        text: text.get_window_extent() for text in texts if text.get_text() and text.get_visible()
    }


def check_layout(figure):
    texts = drawn_texts(figure)
    for text, box in texts.items():
        assert not text.get_text().endswith("…")
        assert all(itertools.starmap(figure.bbox.padded(1).contains, box.corners())), text
    for (one, box), (other, its_box) in itertools.combinations(texts.items(), 2):
        assert not box.padded(-1).overlaps(its_box.padded(-1)), (one, other)
    return ["".join(text.get_text().split()) for text in texts]


@pytest.mark.parametrize(
    ("picture", "image", "run"),
    [
        ("image", "long", ()),
        ("image", "wide", ()),
        ("image", "tall", ()),
        ("attention", "usual", [0]),
        ("graph", "corner", [0]),
        ("scenes", "long", [1]),
    ],
)
def test_text_is_whole_inside_the_figure_and_clear_of_other_text(awkward, picture, image, run):
    texts = check_layout(getattr(awkward, f"draw_{picture}")(image, *run))
    assert image != "long" or invented.LONG.replace(" ", "") in texts


def test_tags_on_real_photos(real_data):
    report = invented.flickr8k_report(real_data / "flickr8k", 6)
    for place in range(6):
        figure = report.draw_image(place)
        check_layout(figure)
        tags = figure.findobj(Tags)[0].get_children()
        assert sum(tag.get_visible() for tag in tags) >= len(tags) / 2


def test_right_to_left_captions_start_on_the_right(awkward, messages, monkeypatch):
    figure = awkward.draw_words("arabic")
    assert [axes.get_title() for axes in figure.axes] == invented.ARABIC.split()
    assert figure.axes[0].get_position().x0 > figure.axes[1].get_position().x0
    monkeypatch.setattr(mpl, "__version_info__", (3, 10))
    awkward.draw_image("usual")
    assert not messages.text
    awkward.draw_image("arabic")
    assert "matplotlib>=3.11" in messages.text


@pytest.mark.extras
@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_is_drawn_in_an_installed_font(awkward, messages):
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh"])):
        skip_or_fail("this needs a Chinese font, such as fonts-wqy-microhei")
    figure = awkward.draw_image("chinese")
    assert invented.CHINESE in check_layout(figure)
    figure.savefig(io.BytesIO(), format="pdf")
    assert not messages.text


def test_a_missing_font_is_named(awkward, messages, monkeypatch):
    monkeypatch.setattr(fonts, "_installed_fonts", dict)
    awkward.draw_image("chinese")
    assert "Install Noto Sans CJK" in messages.text
