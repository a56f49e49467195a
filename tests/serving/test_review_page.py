"""The whole loop in Chromium: the real command, killed midway, and then a second fit."""

import contextlib
import csv
import shutil

import pytest
from playwright.sync_api import expect

from input_pipeline import Dataset
from tests.facts.test_families import write_table
from tests.fitting.test_fit import collection
from tests.report.conftest import LAPTOP, MARKUP, PATIENCE_MS, PHONE, outside_window
from tests.serving.conftest import command
from tests.support import start_python

pytestmark = pytest.mark.extras
CORRECTIONS = ["=A wall, 一堵墙", "-جدار <i>red</i>"]
KEYS = {"accept": "Enter", "reject": "Control+Enter", "undo": "Control+z", "skip": "PageDown"}


@contextlib.contextmanager
def review_command(*arguments, port=0):
    """Yields its address, and then kills it."""
    process = start_python("-m", "sfa_jax.main", "review", *arguments, "--port", port)
    try:
        line = process.stdout.readline()
        assert line.startswith("Open "), process.stderr.read()
        yield line.split()[1]
    finally:
        process.kill()
        process.communicate()


class Reviewer:
    """With the keyboard alone, or with fingers alone. `decided` is what they meant to say."""

    def __init__(self, browser, address, size, by_touch):
        viewport = {"width": size[0], "height": size[1]}
        self.page = browser.new_page(viewport=viewport, has_touch=by_touch, is_mobile=by_touch)
        self.page.set_default_timeout(PATIENCE_MS)
        self.by_touch, self.decided, self.trouble = by_touch, {}, []
        for event in ("pageerror", "dialog"):
            self.page.on(event, lambda what: self.trouble.append(what))
        self.page.goto(address)
        self.box = self.page.locator("#caption")
        expect(self.page.locator("#done")).to_contain_text("checked")
        expect(self.page.locator("#drafting")).to_be_empty()

    @property
    def file(self):
        return self.page.locator("#file").text_content()

    def do(self, name):
        for image in self.page.locator("main:not([hidden]) img").all():
            expect(image).to_have_js_property("complete", True)
        self.page.wait_for_timeout(250)  # the page takes no decision sooner than a glance
        if self.by_touch:
            self.page.tap(f"#{name}")
        elif name in KEYS:
            self.page.keyboard.press(KEYS[name])
        else:
            self.reach(name)
            self.page.keyboard.press("Enter")

    def reach(self, name):
        for _ in range(60):
            if self.page.evaluate("document.activeElement.id") == name:
                return
            self.page.keyboard.press("Shift+Tab")
        raise AssertionError(f"Tab does not reach {name}")

    def type(self, text):
        if self.by_touch:
            self.box.tap()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(text)

    def decide(self, action="accept", status="approved"):
        self.decided[self.file] = (self.box.input_value(), status)
        self.do(action)
        self.count()

    def count(self):
        expect(self.page.locator("#done")).to_have_text(f"{len(self.decided)} of 40 checked.")


def stored(table):
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    return {row["file"]: (row["caption"].removeprefix("'"), row["status"]) for row in rows}


def review_all(browser, arguments, table, size, by_touch):
    with review_command(*arguments, "--out", table) as address:
        me = Reviewer(browser, address, size, by_touch)
        page = me.page
        page.reload()
        me.count()
        drafts = page.request.get(f"{address}news").json()["photos"]
        confidence = {photo["file"]: photo["confidence"] for photo in drafts}
        assert confidence[me.file] == min(confidence.values())
        assert not outside_window(page, "#photo, #facts, #caption, #actions button, nav > *")
        for text in CORRECTIONS:
            me.type(text)
            me.decide(status="corrected")
        draft = me.box.input_value()
        page.tap("#others button >> nth=1") if by_touch else page.keyboard.press("ArrowDown")
        expect(me.box).not_to_have_value(draft)
        me.decide(status="corrected")
        me.decide("reject", "rejected")
        last = me.file
        me.decide()
        me.do("undo")
        del me.decided[last]
        me.count()
        assert me.file == last and stored(table) == me.decided
        me.do("skip")
        while len(me.decided) < 15:
            me.decide()
        assert last not in me.decided

    me.type("Typed while it was down")
    me.do("accept")
    expect(page.locator("#trouble")).to_contain_text("Not saved")
    assert stored(table) == me.decided

    with review_command(*arguments, "--out", table, port=address.split(":")[2][:-1]):
        expect(page.locator("#trouble")).to_be_hidden()
        me.decide(status="corrected")
        me.do("view")
        tiles = page.locator("#tiles label")
        expect(tiles).to_have_count(10)
        if by_touch:
            tiles.first.tap()
        else:
            page.keyboard.press("ArrowRight"), page.keyboard.press("Space")
        for tile in tiles.all()[1:]:
            text = tile.locator("span").text_content()
            me.decided[tile.get_attribute("title")] = (text, "approved")
        me.do("accept-all" if by_touch else "accept")
        me.count()
        me.do("view")
        while len(me.decided) < 40:
            me.decide()
        expect(page.locator("#share")).to_have_text("88% needed no correction.")
        expect(page.locator("#empty")).to_contain_text("Every photo is checked")
    assert stored(table) == me.decided and not me.trouble
    page.close()
    return me.decided


@pytest.fixture
def new(store, tmp_path):
    """The arguments that name 40 new photos and their facts."""
    collection(tmp_path, range(100, 140))
    rows = [{"image": f"{n}.png", "brand": MARKUP if n % 2 else "Acme"} for n in range(100, 140)]
    facts, run = write_table(tmp_path / "new.csv", rows), tmp_path / "run"
    shutil.copytree(store.run, run)
    return [(tmp_path / "photos").rename(tmp_path / "new"), "--facts-file", facts, "--workdir", run]


def test_the_loop(store, new, browser, tmp_path):
    review_all(browser, new, tmp_path / "by_touch.csv", PHONE, by_touch=True)
    decided = review_all(browser, new, table := tmp_path / "reviewed.csv", LAPTOP, by_touch=False)
    check_two_tabs(browser, new, tmp_path / "tabs.csv")

    command(
        "fit",
        *new[-2:],
        "--photos",
        store.folder / "photos",
        new[0],
        "--captions",
        store.table,
        table,
    )
    dataset = Dataset(next(new[-1].glob("next/data"), new[-1] / "data"))
    row_of = {f"new/{name}": n for n, name in enumerate(dataset.file_names)}
    learnt = {name: dataset.captions(row_of[name])[0] for name in decided if name in row_of}
    assert learnt == {
        name: text for name, (text, status) in decided.items() if status != "rejected"
    }
    assert {dataset.facts[row_of[name]]["brand"] for name in learnt} == {MARKUP, "Acme"}


def check_two_tabs(browser, arguments, table):
    with review_command(*arguments, "--out", table, "--token", "a&b") as address:
        first, second = (Reviewer(browser, address, LAPTOP, by_touch=False) for _ in range(2))
        first.page.reload(), second.page.reload()  # which may have opened on other first drafts
        first.count(), second.count()
        second.type("The second's")
        second.page.reload()
        expect(second.box).to_have_value("The second's")
        first.type("The first's")
        first.decide(status="corrected")
        expect(second.page.locator("#done")).to_have_text("1 of 40 checked.")
        second.do("accept")
        expect(second.page.locator("#trouble")).to_contain_text("“The first's”")
        assert stored(table) == first.decided and second.box.input_value() == "The second's"

        first.page.fill("#search", "ACME 11")
        expect(first.page.locator("#file")).to_contain_text("11")
        expect(first.page.locator("#facts")).to_contain_text("Acme")
        first.page.fill("#search", "")
        first.page.select_option("#filter", "corrected")
        expect(first.box).to_have_value("The first's")
