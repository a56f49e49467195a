import io

import numpy as np
import pytest
from matplotlib.colors import same_color
from matplotlib.text import Text

from caption_core.report.figures.style import HUES
from input_pipeline import UserError
from tests.report.conftest import SHORT_MARKUP


@pytest.mark.parametrize(
    ("picture", "run"),
    [("image", ()), ("words", 0), ("attention", 0), ("graph", 0), ("themes", 0), ("scenes", 1)],
)
def test_a_figure_renders_and_its_text_is_never_tex(marked_report, picture, run):
    figure = getattr(marked_report, f"draw_{picture}")(**({} if run == () else {"run": run}))
    figure.savefig(io.BytesIO(), format="pdf")  # which the markup would stop, if it were TeX
    assert any(SHORT_MARKUP in text.get_text() for text in figure.findobj(Text))


def test_each_word_has_a_panel_with_its_heaviest_region_in_orange(world, report):
    reading, boxes = report._contents.runs[0].findings.images[1].reading, world.dataset[13].boxes
    figure = report.draw_words(report.names[1])
    assert [axes.get_title() for axes in figure.axes] == list(reading.words)
    for axes, weights in zip(figure.axes, reading.attention[0].weights, strict=True):
        (orange,) = (p for p in axes.patches if same_color(p.get_edgecolor(), HUES["regions"]))
        np.testing.assert_allclose(orange.get_bbox().extents, boxes[weights.argmax()], atol=1e-6)
        photo, shade = (image.get_array() for image in axes.images)
        assert photo.shape == (60, 120, 3)
        for y, x in [(20, 100), (100, 20), (96, 96)]:
            point = (np.array([x, y]) + 0.5) / len(shade)
            covered = ((boxes[:, :2] <= point) & (point < boxes[:, 2:])).all(axis=1).any()
            assert covered == (shade[y, x, 3] < 0.75)
    assert figure._repr_png_().startswith(b"\x89PNG")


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
