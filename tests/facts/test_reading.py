import json

import pytest

from input_pipeline import UserError
from input_pipeline.building.facts import check_facts
from input_pipeline.building.options import CaptionOptions
from input_pipeline.readers.captions import read_captions_files
from input_pipeline.readers.facts import read_facts
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.text.tokenizer import WORDS

PHOTOS = ["new/a.jpg", "new/007.jpg", "new/c.jpg"]
EXPECTED = [{"brand": "Söhne, Ltd", "year": "1990"}, {"year": "007"}, {}]


def facts_in(tmp_path, text, columns=("brand", "year"), photos=PHOTOS):
    (tmp_path / "facts").write_text(text, encoding="utf-8")
    return read_facts(tmp_path / "facts", columns, photos, ReadingOptions())


def images_in(tmp_path, text, *facts):
    (tmp_path / "captions").write_text(text, encoding="utf-8")
    options = CaptionOptions(facts=facts)
    return read_captions_files([str(tmp_path / "captions")], options, options.new_report())


@pytest.mark.parametrize(
    "text",
    [
        'image,brand,year\na.jpg,"Söhne, Ltd",1990\n007.jpg,,007\n',
        "\ufeffNew\n\nYEAR;File Name;Brand\r\n007;007.jpg;N/A\r\n;;\r\n1990;a.jpg;Söhne, Ltd\r\n",
        "id\tBrand \tyear\na\t Söhne,  Ltd\t1990\n007\t\t007\nz\tOther\t1\n",
        "image|brand|year\na.jpg|Söhne, Ltd|\na.jpg||1990\n007.jpg||007\n",
        json.dumps(
            {"a.jpg": {"brand": ["Söhne", "Ltd"], "year": 1990}, "007.jpg": {"year": "007"}}
        ),
    ],
)
def test_a_table_as_users_save_it_gives_the_same_facts(tmp_path, text):
    assert facts_in(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("image,maker\na.jpg,Acme\n", "no column brand"),
        ("image,brand\nx.jpg,Acme\n", "names none of the photos"),
        ("image,brand\na.jpg,Acme\na.jpg,Zed\n", "'Zed' here, and 'Acme' above"),
        ("image,brand\na.jpg,#REF!\n", "spreadsheet's error"),
        ("image,brand\na.jpg,Söhne, Ltd\nc.jpg,Zed\n", "double quotes"),
        (f"image,brand\na.jpg,{'x' * 1001}\n", "limit of 1,000"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, problem):
    with pytest.raises(UserError, match=problem):
        facts_in(tmp_path, text)


def test_a_catalogues_title_is_its_caption_and_its_facts_are_no_rivals(tmp_path):
    text = "image,title,brand,type\na.jpg,Red Tape Men Black Shoes,Red Tape,Casual Shoes\n"
    (image,) = images_in(tmp_path, text, "Brand")
    assert (image.captions, image.facts) == (
        ("Red Tape Men Black Shoes",),
        (("Brand", "Red Tape"),),
    )
    with pytest.raises(UserError, match="no column 'size'"):
        images_in(tmp_path, text, "brand", "size")


@pytest.mark.parametrize(
    ("column", "problem"),
    [("caption", "repeats the captions"), ("slug", "repeats the captions"), ("empty", "No capt")],
)
def test_a_column_that_tells_nothing_new_is_refused(tmp_path, column, problem):
    text = "image,caption,slug,empty\na.jpg,Acme Black Shoes,acme-black-shoes-1,\n"
    with pytest.raises(UserError, match=problem):
        check_facts(images_in(tmp_path, text, column), [column], WORDS)
