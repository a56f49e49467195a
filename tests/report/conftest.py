"""The stored runs of tests/formats, on a copy of their dataset in which all text holds markup."""

import functools
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

import tcic_jax
from input_pipeline import Dataset
from tests.conftest import skip_or_fail
from tests.report import invented
from tests.support import ROOT

# It ends a script, opens a comment, runs a handler, and is bad TeX and a template's placeholder.
MARKUP = "</script><!--<img src=x onerror=alert(1)>$\\oops{$ $data"
SHORT_MARKUP = "<i>$\\o{$"  # which fits where names are clipped
FILE_MARKUP = "<img src=x onerror=alert(1)>&$_$"
RED, BLUE = (200, 30, 30), (30, 30, 200)
LAPTOP, PHONE = (1366, 768), (390, 720)
PATIENCE_MS = 120_000


class World(NamedTuple):
    tcic: Path
    sfa: Path
    dataset: Dataset
    photos: Path


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def mark_names(schema):
    for field, names in schema["names"].items():
        schema["names"][field] = [SHORT_MARKUP + name for name in names]
    words = schema["vocabulary"]["words"]
    words[words.index("here")], words[words.index("sits")] = "'s", "<"


def mark_files(images):
    images["file_names"] = [f"{FILE_MARKUP}{number}.jpg" for number in images["ids"]]


def mark_references(captions):
    for of_image in captions:
        of_image[:] = [text.replace(" here", "'s").replace("sits", "<") for text in of_image]
    captions[16:] = [[]] * 4  # the test split


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Val images 12 to 14 have photos, red above blue; 13's is stored on its side."""
    folder = shutil.copytree(ROOT / "tests/formats/v1", tmp_path_factory.mktemp("report") / "v1")
    dataset = folder / "dataset"
    for name in ("tcic", "sfa", "dataset"):
        edit_json(folder / name / "assets/schema.json", mark_names)
    for name in ("tcic", "sfa"):
        edit_json(
            folder / name / "config.json", lambda c: c["config"]["data"].update(path=str(dataset))
        )
    edit_json(dataset / "images.json", mark_files)
    edit_json(dataset / "captions.json", mark_references)

    (folder / "photos" / "nested").mkdir(parents=True)
    for number in (12, 13, 14):
        photo, exif = Image.new("RGB", (120, 60), BLUE), Image.Exif()
        photo.paste(RED, (0, 0, 120, 30))
        if number == 13:
            photo, exif[ExifTags.Base.Orientation] = photo.rotate(90, expand=True), 6
        photo.save(folder / "photos" / "nested" / f"{FILE_MARKUP}{number}.jpg", exif=exif)
    tcic = (folder / "tcic").rename(folder / f"{FILE_MARKUP}tcic")
    return World(tcic, folder / "sfa", Dataset(dataset), folder / "photos")


@pytest.fixture(scope="session")
def report(world):
    """TCIC beside SFA."""
    return tcic_jax.explain([world.tcic, world.sfa], photos=world.photos)


@pytest.fixture(scope="session")
def marked_report(report):
    """The same, with markup in a reference too, which the stored tokens could not have held."""
    contents = report._contents
    images = [image._replace(references=[*image.references, MARKUP]) for image in contents.images]
    return type(report)(contents._replace(images=images))


@pytest.fixture(scope="session")
def awkward_cases(tmp_path_factory):
    return list(invented.awkward_cases(tmp_path_factory.mktemp("awkward")))


@pytest.fixture(scope="session")
def awkward(awkward_cases):
    return invented.report_of(awkward_cases)


@pytest.fixture(scope="module")
def launch():
    """Starts Chromium."""
    if not (chromium := shutil.which("chromium")):
        skip_or_fail("the page's tests need chromium")
    expect.set_options(PATIENCE_MS)
    with sync_playwright() as playwright:
        yield functools.partial(
            playwright.chromium.launch, executable_path=chromium, timeout=PATIENCE_MS
        )


@pytest.fixture(scope="module")
def browser(launch):
    return launch()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report or HTML. Any request, dialog, error or console message is a failure."""
    file, pages, trouble = tmp_path / "report.html", [], []

    def open_page(report, address="", size=LAPTOP, browser=browser):
        file.write_text(report) if isinstance(report, str) else report.save(file, overwrite=True)
        viewport = {"width": size[0], "height": size[1]}
        pages.append(page := browser.new_page(viewport=viewport, has_touch=True, offline=True))
        page.set_default_timeout(PATIENCE_MS)
        own = (file.as_uri(), "data:")
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.goto(file.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


def listed(page):
    return page.locator(".entry").evaluate_all("entries => entries.map((entry) => entry.title)")


def chosen_words(view):
    return view.locator(".word[aria-selected=true]").all_text_contents()


def outside_window(page, selector):
    """Those of the elements that are not wholly in the window, or that the toolbar covers."""
    assert page.locator(selector).count()
    return page.locator(selector).evaluate_all(
        """(elements) => elements.flatMap((element) => {
            const { top, bottom, left, right, height } = element.getBoundingClientRect();
            const toolbar = element.closest("#viewer")?.querySelector(".toolbar");
            const inside = height && top >= (toolbar?.getBoundingClientRect().bottom ?? 0) - 1
                && bottom <= innerHeight + 1 && left >= -1 && right <= innerWidth + 1;
            return inside ? [] : `${element.className} is from ${top} to ${bottom}`;
        })"""
    )


def token_ids(schema, caption):
    return schema.vocabulary.encode(schema.vocabulary.tokenize(caption))
