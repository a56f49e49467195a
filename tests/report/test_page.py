"""What the page shows in Chromium, and how it answers the mouse, the keys and its address."""

import io
import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from caption_core.introspection.findings import Findings, ImageFindings
from caption_core.report.report import Report
from tests.report import invented
from tests.report.conftest import (
    BLUE,
    FILE_MARKUP,
    MARKUP,
    PHONE,
    RED,
    SHORT_MARKUP,
    chosen_words,
    listed,
)

pytestmark = pytest.mark.extras


def at(report, place):
    return "#" + urlencode({"image": report.names[place]})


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
    assert view.locator(".taken .name").first.text_content() == reading.words[position]


@pytest.mark.parametrize("run", [0, 1], ids=["tcic", "sfa"])
def test_a_word_is_previewed_by_hovering_and_kept_by_clicking(show, world, report, run):
    page, reading = (
        show(report, at(report, 1)),
        report._contents.runs[run].findings.images[1].reading,
    )
    card = page.locator(".run").nth(run)
    assert card.locator(".caption").text_content() == reading.caption == "a cat naps's"
    words = card.locator(".word")
    words.nth(1).click()
    words.nth(2).hover()
    check_word(card, reading, 2, reading.attention)
    page.hover("h1")
    check_word(card, reading, 1, reading.attention)
    assert set(page.locator(".matrix .current").all_text_contents()) == {"cat"}

    card.locator(".panel.regions li").first.click()
    frame, box = (card.locator(s).first.bounding_box() for s in (".frame", ".box.marked"))
    corner = np.array([box["x"] - frame["x"], box["y"] - frame["y"]])
    drawn = np.r_[corner, corner + np.array([box["width"], box["height"]])]
    weights = reading.attention[0].weights[1]
    heaviest = world.dataset[13].boxes[weights > weights.max() - 0.001]
    errors = np.abs(heaviest - drawn / np.tile([frame["width"], frame["height"]], 2))
    assert errors.max(axis=1).min() < 0.01
    card.locator(".reset").click()
    assert chosen_words(page) == []
    words.nth(3).tap()
    page.tap("h1")
    assert chosen_words(card) == ["'s"]


def test_the_address_holds_the_view_and_back_restores_the_one_before(show, awkward):
    def view():
        return page.evaluate(
            """() => [...document.querySelectorAll(
                "#image-name, [aria-selected=true], [aria-pressed=true], option:checked, #search"
            )].map((element) => element.value || element.textContent)"""
        )

    page = show(awkward, size=(1366, 600))
    views = [view()]
    for act in [
        lambda: page.locator("#search").press_sequentially("girl"),
        lambda: page.select_option("#sort", label="B: Lowest CIDEr"),
        lambda: page.locator(".entry").last.click(),
        lambda: page.locator(".run .word").nth(5).click(),
        lambda: page.locator(".choice").last.click(),
        lambda: page.locator(".side .word").last.click(),
        lambda: page.click("#themes-tab"),
    ]:
        act()
        page.mouse.move(0, 0)
        assert view() not in views
        views.append(view())
    page.reload()
    assert view() == views.pop()
    page.go_back()
    expect(page.locator(".entry[aria-selected=true]")).to_be_in_viewport(ratio=0.9)
    while len(views) > 1:
        assert view() == views.pop()
        page.go_back()
    assert view() == views.pop()

    start = page.url.split("#")[0]
    page.goto(f"{start}#image=long&wordB=62&wordA=-1&sort=nonsense&sceneB=nowhere")
    assert chosen_words(page.locator(".run")) == ["silhouette"]
    assert page.locator(".parts [aria-pressed=true]").all_text_contents() == [
        "1\u201315",
        "61\u201375",
    ]
    page.goto(f"{start}#image=lost.jpg")
    expect(page.get_by_text("no image named lost.jpg")).to_be_visible()


def test_a_few_keys_lead_from_the_list_to_the_words_and_back(show, awkward):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.text_content("#image-name"), chosen_words(page.locator(".run"))

    page = show(awkward)
    assert press("Escape", "ArrowDown", "Enter") == ("wide", ["a"])
    assert press("ArrowRight", "ArrowRight", "ArrowDown", "End") == ("wide", ["girl", "water"])
    assert press("Backspace", "ArrowUp", "ArrowLeft") == ("wide", ["little"])
    assert press("j", "ArrowRight") == ("tall", ["a"])
    assert press("Escape", "End", "ArrowRight", "ArrowLeft") == ("arabic", ["أسود"])
    assert press("/", "n", "o", "Enter", "ArrowDown") == ("no boxes", [])
    press(*["Tab"] * 4)
    expect(page.locator(".caption").first).to_be_focused()
    page.click("#themes-tab")
    assert press("Escape", "ArrowUp") == ("no photo", [])


def test_photos_are_upright_and_boxes_stand_alone_without_one(show, world, report):
    page = show(report, at(report, 1))
    pixels = np.array(Image.open(io.BytesIO(page.locator(".run .frame").first.screenshot())))
    upper, lower = (np.median(half[..., :3], axis=(0, 1)) for half in np.array_split(pixels, 2))
    np.testing.assert_allclose([upper, lower], [RED, BLUE], atol=12)
    page.locator(".entry").nth(3).click()
    picture = page.locator(".run .picture").first
    expect(picture.locator("img")).to_have_count(0)
    expect(picture.locator(".box")).to_have_count(len(world.dataset[15].boxes))


def test_markup_stays_text(show, marked_report):
    page = show(marked_report)
    assert page.locator("#image-name").text_content() == f"{FILE_MARKUP}12.jpg"
    assert page.locator(".references li").all_text_contents() == ["A dog <.", "A dog <.", MARKUP]
    assert page.locator(".caption").first.text_content() == "a dog <"
    page.locator(".entry").last.click()  # which has no photo, and so has tags
    assert page.title().startswith(FILE_MARKUP)
    for selector in (".tag", ".node", ".matrix tbody th", ".choice b", ".scenes .name"):
        assert page.locator(selector).first.text_content().startswith(SHORT_MARKUP)
    page.fill("#search", f'"{MARKUP}"')
    expect(page.locator(".entry")).to_have_count(4)
    assert page.locator(".match mark").first.text_content() == MARKUP
    page.click("#themes-tab")
    assert FILE_MARKUP in page.text_content("#themes h2")
    assert page.locator("img:not([src^='data:']), i").count() == 0


def test_sorting(show, report):
    page, (first, second) = show(report), (np.array(report.scores(run)) for run in (0, 1))
    orders = {"A: Lowest CIDEr": first, "B: Highest CIDEr": -second}
    for order, keys in (orders | {"B: Most ahead of A": first - second}).items():
        page.select_option("#sort", label=order)
        places = [report.names.index(name) for name in listed(page)]
        assert places == np.argsort(keys, kind="stable").tolist() != [0, 1, 2, 3]
        assert page.locator("#image-name").text_content() == report.names[places[0]]
    page.click("#next")
    page.keyboard.press("j")
    assert page.locator("#image-name").text_content() == report.names[places[2]]
    shown = [float(score) for score in page.locator(".score b").all_text_contents()]
    assert shown == pytest.approx([100 * first[places[2]], 100 * second[places[2]]], abs=0.06)


def test_the_search_finds_whole_words_or_part_of_a_files_name(show, awkward_cases):
    image, example, _ = awkward_cases[0]
    texts = {
        "1.jpg": "A man's hat.",
        "2.jpg": "A woman runs to a cafe\N{COMBINING ACUTE ACCENT}.",
        "3.jpg": "两只狗在玩iPad。",
        "man_4.jpg": invented.ARABIC,
    }
    cases = [(image._replace(name=n, references=[t]), example, "a b") for n, t in texts.items()]
    page = show(invented.report_of(cases, families=["tcic"]))
    for search, expected in {
        "MAN": ["Reference: A [man]'s hat.", "File: [man]_4.jpg"],
        "run": [],
        "an_4.j": ["File: m[an_4.j]pg"],
        "run* café": [
            "Reference: A woman [runs] to a café.",
            "Reference: A woman runs to a [café].",
        ],
        '"hat man"': [],
        "狗": ["Reference: 两只[狗]在玩iPad。"],
        "ipad": ["Reference: 两只狗在玩[iPad]。"],
        "عشب": [],
        "glove": [],
        "label:glove 1.jpg": ["Label: baseball [glove]", "File: [1.jpg]"],
        "(": [],
    }.items():
        page.fill("#search", search)
        shown = page.locator(".match").evaluate_all(
            """(matches) => matches.map((match) => {
                match.querySelector("mark").prepend("[");
                match.querySelector("mark").append("]");
                return match.textContent;
            })"""
        )
        assert shown == expected
    expect(page.get_by_text("No image matches")).to_be_visible()


def test_what_has_no_name_is_one_bar_and_each_fact_is_told_once(show, awkward_cases):
    report = invented.report_of(*invented.extracted(awkward_cases[0][0]))
    page, (objects, relations, _) = (
        show(report, "#wordA=0"),
        report._contents.runs[0].findings.images[0].reading.attention,
    )
    assert not re.search("grid cell|unnamed object", page.content().split("<script")[0])
    # A part with no name is only pictured.
    assert page.locator(".graph li").all_text_contents() == ["dog?above", "right of"]
    rows = page.locator("#tableA tbody tr").evaluate_all(
        "rows => rows.map((row) => [row.cells[0].textContent, row.cells[1].title.slice(3, -1)])"
    )
    assert {name: float(figure) / 100 for name, figure in rows[:5]} == pytest.approx(
        {
            "whole photo": objects.weights[0, 0],
            "dog?": objects.weights[0, 50],
            "unnamed parts": np.delete(objects.weights[0], [0, 50]).sum(),
            "dog? · above · a part": relations.weights[0, :2].sum(),
            "among unnamed parts": relations.weights[0, 2],
        },
        abs=0.006,
    )


def test_the_themes(show, awkward):
    page, run = show(awkward, "#tab=themes"), awkward._contents.runs[0]
    for card, theme in zip(page.locator(".theme").all(), run.findings.themes, strict=True):
        for kind, favourites in {"regions": theme.objects, "items": theme.words}.items():
            names, figures = bars_in(card.locator(f".panel.{kind}"))
            assert names == [favourite.name for favourite in favourites]
            assert figures == pytest.approx([favourite.lift for favourite in favourites], abs=0.051)


def test_tab_goes_through_the_whole_page_and_no_shortcut_is_cancelled(show, awkward_cases):
    page = show(invented.report_of(*invented.extracted(awkward_cases[0][0])))
    stops = page.evaluate_handle(
        """() => [...document.querySelectorAll("button, input, select, [tabindex]")]
            .filter((element) => element.tabIndex >= 0 && element.checkVisibility())"""
    )
    page.evaluate(
        "addEventListener('keydown', (key) => { window.cancelled = key.defaultPrevented })"
    )
    for stop in range(stops.evaluate("stops => stops.length")):
        page.keyboard.press("Tab")
        assert stops.evaluate("stops => stops.indexOf(document.activeElement)") == stop
        page.keyboard.press("Control+c")
        assert page.evaluate("cancelled") is False
    assert stops.evaluate("stops => stops.at(-1).matches('.side *')")
    for control in (page.locator(".choice").last, page.locator(".node").last):
        control.press("Enter")
        assert control.get_attribute("aria-pressed") == "true"


def test_another_scene_is_compared_word_by_word(show, report):
    contents, images = report._contents, report._contents.runs[1].findings.images
    # These small runs hardly heed the scene, so another image's caption stands in for a change.
    own, other = images[2].reading, images[3].reading
    other = other._replace(
        attention=[g._replace(weights=g.weights[[0, 1, 2, 3, 0]]) for g in own.attention]
    )
    changed = images[2]._replace(other_scenes=[("same", own), ("wood", other)])
    run = contents.runs[1]._replace(findings=Findings([*images[:2], changed, images[3]]))
    page = show(Report(contents._replace(runs=[run])), at(report, 2))
    assert bars_in(page.locator(".panel.scenes"))[0] == [name for name, _ in changed.scenes]
    sides = page.locator(".side").all()
    assert sides[1].locator("mark").all_text_contents() == other.words[1:]
    for side, reading in zip(sides, (own, other), strict=True):
        check_word(side, reading, 1, reading.attention[1:])
    sides[1].locator(".word").last.hover()
    check_word(sides[0], own, 3, own.attention[1:])
    page.locator(".choice").first.click()
    expect(page.locator(".side mark")).to_have_count(0)
    assert "0.0% among regions, 0.0% among concepts" in page.locator(".moved").first.text_content()


def test_five_thousand_images_with_no_attention_boxes_or_scores(show, report):
    contents, run = report._contents, report._contents.runs[0]
    found = ImageFindings(run.findings.images[0].reading._replace(attention=()))
    example = type(run.examples[0])(run.examples[0].features)
    run = run._replace(
        examples=[example] * 5000, scores=[None] * 5000, findings=Findings([found] * 5000)
    )
    images = [contents.images[3]._replace(name=f"{n}.jpg", references=[]) for n in range(5000)]
    page = show(Report(contents._replace(images=images, runs=[run])), "#image=4949.jpg")
    expect(page.locator(".entry[aria-selected=true]")).to_be_in_viewport(ratio=0.9)
    assert listed(page) == [f"{n}.jpg" for n in range(4900, 4950)]
    assert page.locator("#sort option").count() == 1
    page.locator(".word").nth(1).hover()
    check_word(page.locator(".run"), found.reading, 1, [])
    page.click("#next")
    assert listed(page)[0] == page.text_content("#image-name") == "4950.jpg"
    page.select_option("#pages", label="2,501\u20132,550 of 5,000")
    page.click("#more")
    assert listed(page)[0] == "2550.jpg"


def test_a_caption_keeps_its_case_and_marks(show, awkward_cases):
    image, example, _ = awkward_cases[0]
    caption = "A red, checked cloth in Paris."
    card = show(invented.report_of([(image, example, caption)], families=["tcic"])).locator(".run")
    assert card.locator(".caption").text_content() == caption
    card.get_by_role("option", name="Paris", exact=True).click()
    assert card.locator(".taken .name").text_content() == "paris"


def test_words_run_as_their_language_writes_them(show, awkward):
    def edges():
        boxes = [word.bounding_box() for word in caption.locator(".word").all()]
        return np.array([(box["x"], box["x"] + box["width"]) for box in boxes]).T

    page = show(awkward, "#image=chinese")
    caption = page.locator(".caption").first
    lefts, rights = edges()
    assert caption.text_content() == invented.CHINESE
    np.testing.assert_allclose(lefts[1:], rights[:-1], atol=1)
    page.click("#next")
    assert caption.text_content() == invented.ARABIC
    # From the right, but for "New York".
    assert np.argsort(-edges()[0]).tolist() == [0, 1, 2, 3, 4, 5, 7, 6, 8]


def test_a_missing_font_is_named(show, launch, awkward, tmp_path):
    """The browser gets one font, which has Arabic and lacks Chinese."""
    fonts, settings = tmp_path / "fonts", tmp_path / "fonts.conf"
    fonts.mkdir()
    shutil.copy(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), fonts)
    settings.write_text(f"<fontconfig><dir>{fonts}</dir><cachedir>{fonts}</cachedir></fontconfig>")
    page = show(awkward, browser=launch(env=os.environ | {"FONTCONFIG_FILE": str(settings)}))
    (notice,) = page.locator(".notice").all_text_contents()
    assert "Install Noto Sans CJK" in notice


def test_it_works_in_a_notebooks_output(show, marked_report):
    frame = show(marked_report._repr_html_(), size=PHONE).frame_locator("iframe")
    frame.locator(".entry").nth(2).click()
    frame.locator(".word").nth(1).click()
    expect(frame.locator("#image-name")).to_have_text(marked_report.names[2])
    assert chosen_words(frame.locator(".run")) == marked_report.captions()[2].split()[1:2]
