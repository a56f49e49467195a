"""What is inside the window after each thing that a reader does, on a laptop and on a phone."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from caption_core.report.report import Report
from input_pipeline.familiarity import Familiar
from tests.report import invented
from tests.report.conftest import LAPTOP, PHONE, chosen_words, listed, outside_window

pytestmark = pytest.mark.extras
sizes = pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
REFERENCE = "A black dog and a tricoloured dog are playing with each other on the road ."


@pytest.fixture(scope="module")
def cases(awkward_cases):
    """By name, each with five references, as in COCO and Flickr8k."""
    return {
        image.name: (image._replace(references=[REFERENCE] * 5), *rest)
        for image, *rest in awkward_cases
    }


@pytest.fixture(scope="module")
def pair(cases):
    return invented.report_of([cases[name] for name in ("grid", "usual", "corner", "chinese")])


def with_readings(report, run, change):
    contents = report._contents
    runs, findings = list(contents.runs), contents.runs[run].findings
    images = [found._replace(reading=change(found.reading)) for found in findings.images]
    runs[run] = runs[run]._replace(findings=findings._replace(images=images))
    return Report(contents._replace(runs=runs))


def marked_boxes(view):
    return view.locator(".picture .box").evaluate_all(
        "boxes => boxes.flatMap((box, n) => box.matches('.marked') ? n : [])"
    )


@sizes
def test_a_link_opens_on_its_finding(show, pair, size):
    page = show(pair, size=size)
    for control, finding in [
        ("#runB .word >> nth=3", "#runB .caption, #runB .picture"),
        (".choice >> nth=-1", ".side"),
        (".side .word >> nth=5", ".side"),
    ]:
        page.tap(control)
        fresh = show(pair, "#" + page.url.split("#")[1], size)
        assert outside_window(page, finding) == outside_window(fresh, finding) == []
        assert chosen_words(fresh) == chosen_words(page)
    assert chosen_words(fresh.locator(".side")) == ["pink", "pink"]


def test_on_a_phone_the_photo_uses_the_width(show, cases, pair):
    page = show(pair, size=PHONE)
    for name in ("grid", "usual"):
        page.locator(".entry").get_by_text(name, exact=True).tap()
        page.tap("#runA .word >> nth=2")
        assert page.locator("#runA .frame").bounding_box()["width"] > 0.9 * PHONE[0]
        assert outside_window(page, "#runA .caption, #runA .picture") == []


@sizes
def test_a_link_names_what_was_shown_without_being_chosen(show, pair, size):
    page = show(pair, size=size)
    assert page.url.endswith("#image=grid")
    page.fill("#search", "orne")
    assert "image=corner" in page.url
    page.locator("#scenesB").evaluate("card => card.scrollIntoView()")
    page.wait_for_url("**at=scenesB*")
    fresh = show(pair, "#" + page.url.split("#")[1], size)
    assert fresh.text_content("#image-name") == "corner"
    assert outside_window(fresh, ".side") == []


@sizes
def test_what_is_compared_is_in_view_together(show, pair, size):
    report = with_readings(pair, 1, lambda r: r._replace(caption=f"{r.caption}!"))
    page = show(report, "#image=usual", size)
    other = "#runB .caption" if size == LAPTOP else "#runA .rival .excerpt"
    assert page.text_content(other) == report.captions(1)[1]
    assert outside_window(page, f"#runA .caption, {other}") == []
    page.select_option("#sort", label="B: Changed by scenes")
    assert outside_window(page, ".side") == []
    page.locator(".entry").nth(1).tap()
    assert outside_window(page, ".side") == []


@sizes
def test_the_light_shows_how_much_attention_the_photo_got(show, cases, tmp_path, size):
    def in_one_cell(reading):
        objects, *others = reading.attention
        weights = np.zeros_like(objects.weights)
        weights[:3, 24] = 0.015, 0.25, 0.6
        weights[3:5] = [[0.015 / 49], [0.9 / 49]]
        rest = 1 - weights.sum(axis=1, keepdims=True)
        themes = others[-1]._replace(weights=np.tile(rest / 16, 16))
        return reading._replace(attention=[objects._replace(weights=weights), themes])

    image, *rest = cases["grid"]
    Image.new("RGB", (64, 64), "white").save(white := tmp_path / "white.png")
    report = invented.report_of([(image._replace(photo=white), *rest)], families=["tcic"])
    page = show(with_readings(report, 0, in_one_cell), size=size)
    frame, lights, remarks = page.locator("#runA .frame"), [], []
    for position in range(5):
        page.tap(f"#runA .word >> nth={position}")
        pixels = np.array(Image.open(io.BytesIO(frame.screenshot())).convert("L"), float)
        dark, middle = pixels[10, 10], pixels[len(pixels) // 2, len(pixels) // 2]
        lights.append((middle - dark) / max(255 - dark, 1))
        remarks.append(page.locator("#runA .remark").text_content())
        assert marked_boxes(page.locator("#runA")) == ([24] if position in (1, 2) else [])
    assert lights[:3] == pytest.approx([0.03, 0.5, 1], abs=0.02)
    said = ["Only 1.5%", "a part (25%)", "a part (60%)", "Only 1.5%", "spread"]
    assert [text for text, remark in zip(said, remarks, strict=True) if text not in remark] == []
    assert outside_window(page, "#runA .remark") == []


@sizes
def test_a_bar_or_a_node_marks_its_boxes(show, pair, size):
    page = show(pair, "#image=usual&wordA=1", size)
    objects = pair._contents.runs[0].findings.images[1].reading.attention[0]
    before = marked_boxes(page.locator("#runA"))
    for card, control in [
        ("#graphA", ".node >> nth=-1"),
        ("#runA", ".regions li >> nth=1"),
        ("#runA", ".relations li >> nth=1"),
    ]:
        control = page.locator(f"{card} {control}")
        ends = control.inner_text().split("\n")[0].split(" · ")[::2]
        control.tap()
        assert marked_boxes(page.locator(card)) == sorted(map(objects.names.index, ends))
        assert outside_window(page, f"{card} .picture, {card} li[aria-pressed=true]") == []
    control.tap()
    assert marked_boxes(page.locator("#runA")) == before


@sizes
@pytest.mark.parametrize("run", "AB")
def test_the_worst_captions_are_listed_and_stand_by_their_references(show, pair, run, size):
    report = with_readings(pair, 1, lambda r: r._replace(caption=f"{r.caption}!"))
    page, number = show(report, size=size), "AB".index(run)
    page.select_option("#sort", label=f"{run}: Lowest CIDEr")
    order = np.argsort(report.scores(number))
    excerpts = page.locator(".entry > .excerpt").all_text_contents()
    assert excerpts == [report.captions(number)[place] for place in order]
    assert outside_window(page, ".entry >> nth=0") == []
    for place in order[1:]:
        page.tap("#next")
        assert page.text_content("#image-name") == report.names[place]
        assert page.locator(".references li").count() == 5
        assert outside_window(page, f".references li, #run{run} .caption") == []
        page.evaluate("scrollBy(0, 100)")


@sizes
def test_a_search_takes_any_keyboards_marks_and_outlives_escape(show, cases, size):
    image, example, _ = cases["usual"]
    texts = {
        "1": "A black dog.",
        "2": "A dog's black, torn toy",
        "3": "黑狗\uff0c白猫",
        "4": "a cat",
    }
    images = [image._replace(name=name, references=[text]) for name, text in texts.items()]
    page = show(invented.report_of([(each, example, "x y") for each in images]), size=size)
    for search, expected in {
        "“black dog”": "1",
        "„black dog“": "1",
        "« black dog »": "1",
        '"black torn"': "2",
        "dog\u2019s": "2",
        "白猫\uff0c黑狗。": "3",
        "label\uff1adog": "1234",
        "label\uff1acat": "",
        "dog,": "12",
    }.items():
        page.fill("#search", search)
        assert listed(page) == list(expected), search
    page.tap(".entry >> nth=1")
    page.press("#search", "Escape")
    assert (page.input_value("#search"), page.text_content("#image-name")) == ("dog,", "2")
    assert page.evaluate("document.activeElement.id") == "list"
    assert outside_window(page, ".entry[aria-selected=true]") == []


@sizes
def test_chinese_is_upright_in_the_table_of_every_word(show, pair, size):
    def orientations(name):
        page = show(pair, f"#image={name}&at=tableB", size)
        assert outside_window(page, "#tableB thead >> nth=0") == []
        return set(
            page.locator("#tableB thead span").evaluate_all(
                """spans => spans.map((span) => getComputedStyle(span).writingMode)"""
            )
        )

    assert orientations("chinese") == {"horizontal-tb"}
    assert orientations("usual") == {"sideways-lr"}


@sizes
def test_the_keys_work_in_the_scenes_card(show, pair, size):
    def press(key):
        page.keyboard.press(key)
        assert outside_window(page, ".side") == []
        return page.text_content("#image-name"), chosen_words(page.locator(".side"))

    page = show(pair, size=size)
    page.tap(".choice >> nth=-1")
    assert press("Backspace") == ("grid", [])
    assert page.locator(".side .candidates h4").all_text_contents() == ["Least sure words"] * 2
    assert press("ArrowRight") == ("grid", ["a", "a"])
    assert press("Backspace") == ("grid", [])
    assert press("j") == ("usual", ["in", "outside"])
    assert press("ArrowRight") == ("usual", ["a", "a"])
    assert press("k") == ("grid", ["in", "outside"])


def test_a_hovered_word_looks_unlike_a_chosen_one(show, pair):
    def look(word):
        return word.evaluate(
            "word => ['background-color', 'box-shadow'].map((name) => "
            "getComputedStyle(word).getPropertyValue(name)).join()"
        )

    words = show(pair).locator("#runA .word").all()
    words[1].click()
    chosen = look(words[1])
    words[2].hover()
    assert look(words[1]) == chosen
    assert len({look(word) for word in words[:3]}) == 3


@sizes
def test_themes_that_hardly_differ_are_called_so(show, pair, size):
    contents, run = pair._contents, pair._contents.runs[0]
    run = run._replace(findings=run.findings._replace(themes=(), themes_note="Alike."))
    page = show(Report(contents._replace(runs=[run])), "#tab=themes", size)
    assert outside_window(page, "text=Alike.") == []


@sizes
def test_new_photos_open_on_the_least_familiar(show, pair, size):
    contents = pair._contents
    told = [Familiar(figure >= 0.5, figure) for figure in (0.1, 0.4, 0.6, 0.9)]
    run = contents.runs[0]._replace(scores=[None] * 4, familiarity=told)
    images = [image._replace(references=[]) for image in contents.images]
    broken = [("torn.jpg", "it is cut short")]
    new = contents._replace(kind="new photo", images=images, runs=[run], unreadable=broken)
    page = show(Report(new._replace(review="sfa-jax review")), size=size)
    assert re.search("run sfa-jax review.* unfamiliar photo", page.text_content(".advice"))
    assert outside_window(page, "#browser") == []
    borders = "boxes => boxes.map((box) => getComputedStyle(box).borderWidth)"
    assert set(page.locator("#runA .box").evaluate_all(borders)) == {"0px"}
    assert listed(page) == pair.names
    assert page.locator(".entry .doubtful").count() == 2
    assert "torn.jpg" in page.locator("body").text_content()
    page.locator(".entry").first.tap()
    assert outside_window(page, "#runA .caption, #viewer .score.doubtful") == []
