import datetime
import json

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from caption_core.commands.row_files import write_rows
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
        'image,brand,year\na.jpg,"Söhne, Ltd",1990.0\n007.jpg,#N/A,007\nc.jpg,NaN,n/a\n',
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
        ("sku,brand\nx-y,Acme\n", "--image-column"),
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


def test_typed_cells_read_as_they_look(tmp_path):
    row = {"image": "a.jpg", "date": datetime.datetime(1923, 5, 1), "wool": 0.4}
    parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    for cells in (row, row.values()):
        book.active.append(list(cells))
    book.active["C2"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    for name, wool in (("t.parquet", "0.4"), ("t.xlsx", "40%")):
        found = read_facts(tmp_path / name, ["date", "wool"], ["a.jpg"], ReadingOptions())
        assert found == [{"date": "1923-05-01", "wool": wool}]


def test_a_fact_keeps_its_column_in_a_table_of_captions(tmp_path):
    row = {"file": "a.jpg", "cut": False, "facts": {"cut": "Oval"}}
    write_rows(tmp_path / "out.csv", [row], ["file", "cut"], ["cut"])
    assert read_facts(tmp_path / "out.csv", ["cut"], ["a.jpg"], ReadingOptions()) == [row["facts"]]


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
