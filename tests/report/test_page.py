"""The page in Chromium. Any request, dialog, script error or console message fails a test."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from caption_core.introspection.findings import Findings, ImageFindings
from caption_core.report.report import Report
from tests.conftest import skip_or_fail
from tests.report.conftest import BLUE, FILE_MARKUP, MARKUP, RED, SHORT_MARKUP

pytestmark = pytest.mark.extras
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("the page's tests need chromium")
    expect.set_options(PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, timeout=PATIENCE_MS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, or a piece of HTML."""
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True), []
    page.set_default_timeout(PATIENCE_MS)
    file = tmp_path / "report.html"
    page.on("request", lambda r: r.url.startswith((file.as_uri(), "data:")) or trouble.append(r))
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(what))

    def open_page(report, anchor=""):
        file.write_text(report) if isinstance(report, str) else report.save(file, overwrite=True)
        page.goto(file.as_uri() + anchor)
        return page

    yield open_page
    page.close()
    assert not trouble


def bars_in(panel):
    names, figures = (
        panel.locator(f".bars .{part}").all_text_contents() for part in ("name", "figure")
    )
    return names, [float(figure[:-1]) for figure in figures]


def check_word(view, reading, position, groups):
    """The bars are the heaviest items, with their weights."""
    for group in groups:
        names, figures = bars_in(view.locator(f".panel.{group.over}").first)
        weight_of = dict(zip(group.names, 100 * group.weights[position], strict=True))
        assert figures == pytest.approx([weight_of[name] for name in names], abs=0.56)
        assert figures == pytest.approx(sorted(weight_of.values())[::-1][: len(names)], abs=0.56)
        assert names
    assert view.locator(".chosen .name").first.text_content() == reading.words[position]


@pytest.mark.parametrize("run", [0, 1], ids=["tcic", "sfa"])
def test_hover_and_focus_show_a_words_attention(show, world, report, run):
    page, reading = show(report, "#2"), report._contents.runs[run].findings.images[1].reading
    card = page.locator(".run").nth(run)
    assert card.locator("header .caption").text_content() == reading.caption == "a cat naps's"
    words = card.locator("header .word")
    words.nth(1).hover()
    check_word(card, reading, 1, reading.attention)

    card.locator(".reset").focus()
    for position, key in [(0, "Tab"), (1, "Tab"), (2, "ArrowRight"), (1, "ArrowLeft")]:
        page.keyboard.press(key)
        expect(words.nth(position)).to_be_focused()
        check_word(card, reading, position, reading.attention)
        assert card.locator(".matrix .current th").text_content() == reading.words[position]

    frame, box = (card.locator(s).first.bounding_box() for s in (".frame", ".box.first"))
    corner = np.array([box["x"] - frame["x"], box["y"] - frame["y"]])
    drawn = np.r_[corner, corner + np.array([box["width"], box["height"]])]
    weights = reading.attention[0].weights[1]
    heaviest = world.dataset[13].boxes[weights > weights.max() - 0.001]
    errors = np.abs(heaviest - drawn / np.tile([frame["width"], frame["height"]], 2))
    assert errors.max(axis=1).min() < 0.01
    page.keyboard.press("Escape")
    expect(card.locator("header [aria-current=true]")).to_have_count(0)


def test_photos_are_upright_and_boxes_stand_alone_without_one(show, world, report):
    page = show(report, "#2")
    pixels = np.array(Image.open(io.BytesIO(page.locator(".run .frame").first.screenshot())))
    upper, lower = (np.median(half[..., :3], axis=(0, 1)) for half in np.array_split(pixels, 2))
    np.testing.assert_allclose([upper, lower], [RED, BLUE], atol=12)
    page.locator(".entry").nth(3).click()
    picture = page.locator(".run .picture").first
    expect(picture.locator("img")).to_have_count(0)
    expect(picture.locator(".tag:visible")).to_have_count(len(world.dataset[15].boxes))


def test_markup_stays_text(show, marked_report):
    page = show(marked_report)
    assert page.locator("#image-name").text_content() == f"{FILE_MARKUP}12.jpg"
    assert page.locator(".references li").all_text_contents() == ["A dog <.", "A dog <.", MARKUP]
    assert page.locator("header .caption").first.text_content() == "a dog <"
    assert page.title().startswith(FILE_MARKUP)
    for selector in (".tag", ".node text", ".matrix tfoot th", ".choice b", ".scenes .name"):
        assert page.locator(selector).first.text_content().startswith(SHORT_MARKUP)
    page.fill("#search", MARKUP)
    expect(page.locator(".entry")).to_have_count(4)
    page.click("#themes-tab")
    assert page.locator(".theme .name").first.text_content().startswith(SHORT_MARKUP)
    assert page.locator("img:not([src^='data:']), i:not(.underline i)").count() == 0


def test_search_and_sorting(show, report):
    page, (first, second) = show(report), (np.array(report.scores(run)) for run in (0, 1))

    def listed():
        return [report.names.index(n) for n in page.locator(".entry .name").all_text_contents()]

    orders = {"A: Lowest CIDEr": first, "B: Highest CIDEr": -second}
    for order, keys in (orders | {"B most ahead of A": first - second}).items():
        page.select_option("#sort", label=order)
        assert listed() == np.argsort(keys, kind="stable").tolist() != [0, 1, 2, 3]
        assert page.locator("#image-name").text_content() == report.names[listed()[0]]
    page.click("#next")
    page.keyboard.press("j")
    assert page.locator("#image-name").text_content() == report.names[listed()[2]]
    shown = [float(score) for score in page.locator(".score b").all_text_contents()]
    assert shown == pytest.approx([100 * first[listed()[2]], 100 * second[listed()[2]]], abs=0.06)

    for search, expected in {
        "HAY eats": [2],
        '"hay eats"': [],
        "$15.jpg": [3],
        "zebra": [],
    }.items():
        page.fill("#search", search)
        assert listed() == expected
    expect(page.get_by_text("No image matches")).to_be_visible()


def test_the_graph_and_the_themes(show, world, report):
    page, example, run = show(report), world.dataset[12], report._contents.runs[0]
    predicates = [world.dataset.schema.names["relations"][p] for p in example.relations[:, 1]]
    assert page.locator(".graph .node.relations text").all_text_contents() == predicates
    assert page.locator(".graph .node.regions").count() == len(example.boxes)

    page.click("#themes-tab")
    for card, theme in zip(page.locator(".theme").all(), run.findings.themes, strict=True):
        for kind, favourites in {"regions": theme.objects, "items": theme.words}.items():
            names, figures = bars_in(card.locator(f".panel.{kind}"))
            assert names == [favourite.name for favourite in favourites]
            assert figures == pytest.approx([favourite.lift for favourite in favourites], abs=0.051)
    page.locator(".sample").nth(1).click()
    expect(page.locator("#image-name")).to_have_text(
        report.names[run.findings.themes[0].regions[1][0]]
    )


def test_another_scene_is_compared_word_by_word(show, report):
    contents, images = report._contents, report._contents.runs[1].findings.images
    # These small runs hardly heed the scene, so another image's caption stands in for a change.
    own, other = images[2].reading, images[3].reading
    other = other._replace(
        attention=[g._replace(weights=g.weights[[0, 1, 2, 3, 0]]) for g in own.attention]
    )
    changed = images[2]._replace(other_scenes=[("same", own), ("wood", other)])
    run = contents.runs[1]._replace(findings=Findings([*images[:2], changed, images[3]]))
    page = show(Report(contents._replace(runs=[run])), "#3")
    assert bars_in(page.locator(".panel.scenes"))[0] == [name for name, _ in changed.scenes]
    sides = page.locator(".side").all()
    assert sides[1].locator("mark").all_text_contents() == other.words[1:]
    for side, reading in zip(sides, (own, other), strict=True):
        check_word(side, reading, 1, reading.attention[1:])
    sides[1].locator(".word").last.hover()
    check_word(sides[0], own, 3, own.attention[1:])
    page.locator(".choice").first.click()
    expect(page.locator(".side mark")).to_have_count(0)
    assert page.locator(".choice .figure").all_text_contents()[:2] == ["0.0%", "0.0%"]


def test_a_long_plain_report_without_boxes_or_scores(show, world, report):
    contents, run = report._contents, report._contents.runs[0]
    found = ImageFindings(run.findings.images[0].reading._replace(attention=()))
    example = type(run.examples[0])(run.examples[0].features)
    run = run._replace(
        examples=[example] * 300, scores=[None] * 300, findings=Findings([found] * 300)
    )
    images = [contents.images[3]._replace(name=f"no. {n}", references=[]) for n in range(300)]
    page = show(Report(contents._replace(images=images, runs=[run])), "#290")
    expect(page.locator("#image-name")).to_have_text("no. 289")
    assert page.locator("#sort option").count() == 1
    page.locator(".word").nth(1).hover()
    check_word(page.locator(".run"), found.reading, 1, [])
    listed = page.locator(".entry").count()
    assert listed < 100
    page.locator("#browser .scroller").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(page.locator(".entry").nth(listed)).to_be_attached()


def test_it_works_in_a_notebooks_output_and_on_a_phone(show, marked_report):
    page = show(marked_report._repr_html_())
    page.set_viewport_size({"width": 390, "height": 800})
    frame = page.frame_locator("iframe")
    frame.locator(".entry").nth(2).click()
    expect(frame.locator("#image-name")).to_have_text(marked_report.names[2])
    assert frame.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")
