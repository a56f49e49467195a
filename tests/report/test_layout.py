"""Measures the page in Chromium: no text is cut, overlapped or tiny, on a screen or on paper."""

import collections
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from tests.conftest import skip_or_fail
from tests.report import invented
from tests.report.conftest import LAPTOP, PHONE

pytestmark = pytest.mark.extras
sizes = pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
MEASURE = Path(__file__).with_name("measure.js").read_text()
A4 = (718, 1047)  # within the margins

# Opens an image, chooses a word in each run, and says what is then out of view or badly laid out.
_TRY_IMAGE = """async (name) => {
    const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    location.hash = new URLSearchParams({ image: name });
    await drawn();
    const faults = document.querySelector("#image-name").textContent === name ? [] : ["not shown"];
    for (const run of document.querySelectorAll(".run")) {
        const word = [...run.querySelectorAll(".word")].at(-1);
        word.click();
        const top = document.querySelector(".toolbar").getBoundingClientRect().bottom;
        // On a phone the photo uses the width, and may leave no room for the bars.
        const parts = innerWidth > 600 ? ".caption, .picture, .panel" : ".caption, .picture";
        for (const part of run.querySelectorAll(parts)) {
            const box = part.getBoundingClientRect();
            const inView = box.top >= top && box.bottom <= innerHeight + 1;
            if (!inView) faults.push(`${part.className} is out of view`);
        }
    }
    await drawn();
    return [...faults, ...(MEASURE)()].map((fault) => `${name}: ${fault}`);
}""".replace("MEASURE", MEASURE)


def faults_of(page, names):
    faults = [fault for name in names for fault in page.evaluate(_TRY_IMAGE, name)]
    if page.is_visible("#themes-tab"):
        page.click("#themes-tab")
        faults += page.evaluate(MEASURE)
    return faults


@sizes
def test_two_runs_on_real_photos_boxes_and_labels(show, real_data, size):
    report = invented.flickr8k_report(real_data / "flickr8k", 10)
    page = show(report, size=size)
    if size == LAPTOP:  # hovering scrolls nothing, so both runs must fit as the page opens
        assert all(
            sum(map(run.bounding_box().get, ["y", "height"])) <= size[1]
            for run in page.locator(".run").all()
        )
    assert faults_of(page, report.names) == []


@sizes
def test_one_run_on_awkward_images(show, awkward_cases, size):
    report = invented.report_of(awkward_cases, families=["tcic"])
    assert faults_of(show(report, size=size), report.names) == []


@sizes
def test_two_runs_on_awkward_crops_of_a_real_photo(show, real_data, tmp_path, size):
    photo = Image.open(min((real_data / "coco" / "photos").iterdir())).resize((640, 480))
    report = invented.report_of(list(invented.awkward_cases(tmp_path, photo)))
    assert faults_of(show(report, size=size), report.names) == []


def test_the_measure_finds_each_kind_of_fault(show, awkward):
    page = show(awkward, "#image=no+photo")
    page.add_style_tag(
        content=""".node { font-size: 8px } .tag { translate: 0 -500px } #runs { min-width: 1500px }
        .bars .name { overflow: hidden; white-space: nowrap } .references li { height: 0 }"""
    )
    faults = "\n".join(page.evaluate(MEASURE))
    for fault in ("8 px high", "leaves div.picture", "px wide", "leaves span.name", '" overlaps "'):
        assert fault in faults


@pytest.mark.parametrize("address", ["#image=long&wordA=99&sceneB=no+scene", "#tab=themes"])
def test_a_pdf_holds_what_is_on_the_screen(show, awkward, address):
    if not shutil.which("pdftotext"):
        skip_or_fail("reading a PDF needs pdftotext, from poppler-utils")
    page = show(awkward, address)
    pdf = page.pdf(format="A4")
    printed = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=pdf).decode()
    # Letters are counted, since lines break elsewhere on paper.
    shown = page.inner_text("#themes" if "themes" in address else "#image")
    shown = "".join(shown.replace("Whole caption", "").split())
    printed = unicodedata.normalize("NFKC", printed)
    assert len(shown) > 500
    assert not collections.Counter(shown) - collections.Counter(printed)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4[0], "height": A4[1]})
    assert page.evaluate(MEASURE) == []
