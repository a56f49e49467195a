"""The shapes that tables of captions come in, and the choice of their columns."""

import bz2
import gzip
import json
import lzma

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from input_pipeline import UserError
from input_pipeline.readers import plain_text
from input_pipeline.readers.captions import read_captions_files, read_split_list
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import ReadingReport
from tests.readers import files
from tests.readers.files import table_text

CAPTIONS = {"p1.jpg": ("a dog runs", "the brown dog"), "p2.jpg": ("a cat, asleep",)}
PAIRS = [[name, caption] for name, own in CAPTIONS.items() for caption in own]
RECORDS = [{"image": name, "caption": caption} for name, caption in PAIRS]
LISTS = [{"file_name": name, "captions": list(own)} for name, own in CAPTIONS.items()]
CSV = table_text([["image", "caption"], *PAIRS])


@pytest.fixture
def read(tmp_path):
    """Captions by file name, from text, bytes, a path, or a value to save as JSON."""

    def read_file(content, *columns, **options):
        path = content if hasattr(content, "exists") else tmp_path / "file"
        if path is not content:
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        read_file.report, given = ReadingReport(), ReadingOptions("utf-8", *columns, **options)
        images = read_captions_files([str(path)], given, read_file.report)
        read_file.splits = [image.split for image in images]
        return {image.file_name: image.captions for image in images}

    return read_file


SHAPES = {
    "map": CAPTIONS,
    "map to records": {name: {"id": 5, "captions": own} for name, own in CAPTIONS.items()},
    "map to lists of records": {n: [{"caption": c} for c in own] for n, own in CAPTIONS.items()},
    "maps in a list": [{name: caption} for name, caption in PAIRS],
    "wrapped": {"name": "Pets", "description": "Our pets", "info": {"year": 1}, "data": RECORDS},
    "wrapped twice": {"dataset": {"licenses": [{"id": 1, "name": "CC"}], "items": CAPTIONS}},
    "by category": {"dogs": LISTS[:1], "cats": LISTS[1:]},
    "annotations alone": {"annotations": RECORDS},
    "in the images": {"images": [LISTS[0], {"file_name": "p2.jpg", "caption": "a cat, asleep"}]},
    "nested": [
        {"image": {"path": name}, "sentences": [{"raw": c, "tokens": ["x"]} for c in own]}
        for name, own in CAPTIONS.items()
    ],
    "a record of lists": [{"image": [n], "captions": {"text": own}} for n, own in CAPTIONS.items()],
    "flags beside a vague key": [
        {"image": n, "sentences": [{"raw": c, "seen": True, "by": None} for c in own]}
        for n, own in CAPTIONS.items()
    ],
    "columns": {"image": list(CAPTIONS), "caption": list(CAPTIONS.values())},
    "pandas": {h: {str(n): r[h] for n, r in enumerate(RECORDS)} for h in ("image", "caption")},
    "rows": [["image", "caption"], *PAIRS],
    "numbered names": table_text([["image", "caption"], *([f"{n}#0", c] for n, c in PAIRS)]),
    "one head twice": table_text(
        [["image", "caption", "caption"], *([n, *own] for n, own in CAPTIONS.items())]
    ),
    "tokens from a spreadsheet": table_text([[f"{n}#0", c] for n, c in PAIRS], quoting=1),
    "no header": table_text([pair[::-1] for pair in PAIRS], delimiter=";"),
    "no header, and spaces": "\n".join(map(" ".join, PAIRS)),
    "no header, and an index": table_text([[n, *pair] for n, pair in enumerate(PAIRS)]),
    "pandas' header": table_text([["", 0, 1], *([n, *pair] for n, pair in enumerate(PAIRS))]),
    "a title with a quotation": f'"Our" pets\n{CSV}',
    "pairs": PAIRS,
    "unknown heads": table_text([["Bild", "Titel", "Jahr"], *([*pair, 2020] for pair in PAIRS)]),
    "numbered rows": [{"id": n, "fn": p, "caption": c} for n, (p, c) in enumerate(PAIRS)],
    "one column twice": [{"image": n, "text": c, "description": c} for n, c in PAIRS],
    "again in a list": [
        {"image": n, "caption_str": c, "all": [c, "a pet on the grass"]} for n, c in PAIRS
    ],
    "a full stop in a head": table_text([["File name", "Alt. text"], *PAIRS]),
    "beside scores": {"overall": {"Bleu_1": 0.5}, "each": CAPTIONS},
    "marked tokens": [{"image": n, "caption": ["<sos>", *c.split(), "<eos>"]} for n, c in PAIRS],
    **{
        f"chats with {who}": [
            {"image": n, "chat": [{who: user, what: "Describe it."}, {who: model, what: c}]}
            for n, c in PAIRS
        ]
        for who, what, user, model in [
            ("from", "value", "human", "gpt"),
            ("role", "content", "user", "assistant"),
        ]
    },
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(json.dumps(RECORDS).encode()),
    "quick bzip2": bz2.compress(CSV.encode(), compresslevel=1),
    "xz": lzma.compress(CSV.encode()),
}


@pytest.mark.parametrize("content", SHAPES.values(), ids=SHAPES)
def test_each_shape_gives_the_same_captions(read, content):
    assert read(content) == CAPTIONS


@pytest.mark.parametrize("as_map", [False, True])
def test_keys_named_after_splits_give_the_splits(read, as_map):
    parts = [dict([pair]) for pair in CAPTIONS.items()] if as_map else [LISTS[:1], LISTS[1:]]
    assert read({"version": 2, "train2014": parts[0], "dev": parts[1]}) == CAPTIONS
    assert read.splits == ["train", "val"]


@pytest.mark.parametrize("between", ["\t", "\t ", "|", " "])
@pytest.mark.parametrize("first", ["7", "SCAN_07", "http://example.org/a.jpg?size=big"])
def test_a_name_and_a_caption_need_no_header(read, first, between):
    lines = f"{first}{between}2 dogs, running\nb.jpg{between}a cat, asleep"
    assert read(lines) == {first: ("2 dogs, running",), "b.jpg": ("a cat, asleep",)}


@pytest.mark.parametrize(
    ("heads", "first", "second"),
    [("set_name", "train", "test"), ("use", "train", "test"), ("test,train", "False,True", "1,0")],
)
def test_a_split_under_another_head_is_kept(read, heads, first, second):
    read(f"image,caption,{heads}\na.jpg,a dog,{first}\nb.jpg,a cat,{second}")
    assert read.splits == ["train", "test"]


def test_a_folder_that_all_photos_share_is_no_split(read):
    read("image,caption,folder\na.jpg,a dog,val\nb.jpg,a cat,val")
    assert read.splits == ["", ""]


def test_a_list_of_numbers_is_a_split_file(tmp_path):
    path = files.write_json(tmp_path / "val.json", [7, 38])
    assert [image.id for image in read_split_list(path, ReadingOptions(), ReadingReport())] == [
        7,
        38,
    ]


def test_a_study_with_several_photos_is_named_by_its_id(read):
    studies = {"test": [{"id": "s0", "report": "No change.", "image_path": ["a.png", "b.png"]}]}
    assert read(studies) == read(studies, "id", "report") == {"s0": ("No change.",)}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (table_text([pair[::-1] for pair in PAIRS], delimiter="\t"), ("2", "1")),
        (table_text([[n, 3, c] for n, c in PAIRS]), ("1", "3")),
        (table_text([[0, 1], *PAIRS]), ("0", "1")),
        ("\n".join(map(" ".join, PAIRS)), ("1", "2")),
        (PAIRS, ("1", "2")),
        (table_text([["", 0, 1], *([n, *pair] for n, pair in enumerate(PAIRS))]), ("0", "1")),
        (table_text([["image", "caption", "de"], *([n, "x y", c] for n, c in PAIRS)]), (None, "3")),
    ],
)
def test_columns_by_number(read, content, columns):
    assert read(content, *columns) == CAPTIONS


def test_a_flag_names_a_key_inside_annotations(read):
    annotations = [{"image_id": 1, "caption": "a dog", "caption_de": "ein Hund"}]
    document = {"images": [{"id": 1, "file_name": "p.jpg"}], "annotations": annotations}
    assert read(document, None, "caption_de") == {"p.jpg": ("ein Hund",)}
    assert 'from "annotations.caption_de"' in read.report.notes[0]
    with pytest.raises(UserError, match="no column 'caption_fr'"):
        read(document, None, "caption_fr")


NESTED = [
    {
        "row": {"id": f"r{number}", "external_id": name},
        "description": f"Bought in the year {1900 + number} from a dealer.",
        "answers": [{"answer": {"size": 4, "content": caption}} for caption in own],
    }
    for number, (name, own) in enumerate(CAPTIONS.items())
]


@pytest.mark.parametrize("content", [NESTED, {"total": 2, "data": NESTED}])
def test_a_dotted_path_names_a_nested_key(read, content):
    assert read(content, "row.external_id", "answers.answer.content") == CAPTIONS
    firsts = {name: own[:1] for name, own in CAPTIONS.items()}
    assert read(content, "row.external_id", "answers.0.answer.content") == firsts


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((), r"'description' .* or 'answers\.answer\.content' \('a dog runs'"),
        (("row.external_id", "answers.content"), r"No column is 'answers\.content'\. .*answer"),
    ],
)
def test_a_refusal_offers_the_paths(read, columns, message):
    with pytest.raises(UserError, match=message):
        read(NESTED, *columns)


def test_paths_through_one_list_keep_its_pairs(read):
    shots = [
        {"src": "a.jpg", "alt": "its front"},
        {"src": "b.jpg"},
        {"src": "c.jpg", "alt": "its back"},
    ]
    found = read([{"id": 1, "shots": shots}], "shots.src", "shots.alt")
    assert found == {"a.jpg": ("its front",), "b.jpg": (), "c.jpg": ("its back",)}


def test_a_path_passes_over_flagged_captions(read):
    rows = [{"image": "a.jpg", "by": [{"en": "a dog"}, {"en": "a mess", "is_rejected": True}]}]
    assert read(rows, None, "by.en") == {"a.jpg": ("a dog",)}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("a.jpg, b.png", ["a.jpg", "b.png"]),
        ("a.jpg|b.png|", ["a.jpg", "b.png"]),
        ("['a.jpg', 'b.png']", ["a.jpg", "b.png"]),
        ([{"url": "a.jpg"}, {"url": "b.png"}], ["a.jpg", "b.png"]),
        ("http://x/w_1,h_2/a.jpg?c=1,2 http://x/b", ["http://x/w_1,h_2/a.jpg?c=1,2", "http://x/b"]),
        ("s3://x/a.jpg, s3://x/b.jpg", ["s3://x/a.jpg", "s3://x/b.jpg"]),
        ("a (1).jpg (https://x.invalid/1),b.png (https://x.invalid/2)", ["a (1).jpg", "b.png"]),
        ("Rome, 1990; Ann.jpg", ["Rome, 1990; Ann.jpg"]),
    ],
)
def test_each_photo_of_a_row_has_its_caption(read, cell, expected):
    found = read([{"id": 7, "shots": cell, "caption": "a dog"}], "shots")
    assert found == dict.fromkeys(expected, ("a dog",))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['a dog' \"a dog's toy\"\n 'a cat']", ("a dog", "a dog's toy", "a cat")),
        ("('a dog', 'a cat')", ("a dog", "a cat")),
        ("['a dog',\u00a0'a cat']", ("a dog", "a cat")),
        ("a sign says [STOP]", ("a sign says [STOP]",)),
        ("('a dog',)", ("a dog",)),
        ("{'a dog', 'a cat'}", ("a cat", "a dog")),
        ("array(['a dog', 'a cat'], dtype=object)", ("a dog", "a cat")),
        ("[np.str_('a dog'), np.str_('a cat')]", ("a dog", "a cat")),
        ("[{'caption': 'a dog'}, {'caption': 'a cat'}]", ("a dog", "a cat")),
        (r'["black\/white", "a \ud83d\udc36"]', ("black/white", "a \U0001f436")),
        ("[]", ()),
        ("['a dog', nan]", ("a dog",)),
        ("[nan 'a nan' None 'a cat']", ("a nan", "a cat")),
        ("<ul><li>a <b>d</b>og</li><li>Tom &amp; Al&#39;s</li></ul>", ("a dog Tom & Al's",)),
        ("<PERSON> at R&D&copy, x <y and z> 1", ("<PERSON> at R&D&copy, x <y and z> 1",)),
        ("a shop assistant: she smiles", ("a shop assistant: she smiles",)),
        ('("Stop") says a sign', ('("Stop") says a sign',)),
        ("[close-up] a dog", ("[close-up] a dog",)),
        ("<start> a dog <end> <pad><pad>", ("a dog",)),
        ("</s><s>a <unk> dog</s>", ("a <unk> dog",)),
        ("startseq a dog endseq.", ("a dog",)),
        ("[CLS] a dog. [SEP]", ("a dog.",)),
        ("start of the end", ("start of the end",)),
    ],
)
def test_what_a_cell_holds(read, cell, expected):
    assert read(table_text([["image", "caption"], ["p.jpg", cell]])) == {"p.jpg": expected}


def test_markers_and_flagged_captions_are_counted(read):
    flags = [{}, {"is_rejected": True}, {"is_precanned": True}, {"is_rejected": False}]
    annotations = [{"image_id": 1, "caption": f"dog {n} <end>", **f} for n, f in enumerate(flags)]
    for content in ({"images": [{"id": 1}], "annotations": annotations}, annotations):
        assert read(content) == {"1": ("dog 0", "dog 3")}
        assert list(read.report.changed.values()) == [2]
        counts = {reason: len(items) for reason, items in read.report.left_out.items()}
        assert counts == {"rejected captions": 1, "canned captions": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('caption,image\n"a sign,a.jpg\na cat,b.jpg\n24",c.jpg\n', "line 2 .*runs on"),
        ('caption,id\n"a sign,7\n24",8\n', "line 2 .*runs on"),
        ('id,caption\nx7,"a sign\nx8,24"\n', "line 2 .*runs on"),
        ("image,caption,notes\na.jpg,a dog,running,\nb.jpg,a cat,\n", "line 2 .*double quotes"),
        ("image,caption,notes\na.jpg,a dog, running,\n", "line 2 .*double quotes"),
        ("image,caption,notes\nb.jpg,a cat\na.jpg,a dog, running\n", "line 3 .*double quotes"),
        ("image,caption\na.jpg,\"['a dog', 'a c\"\n", "not a whole list"),
        ("image,text,description\na.jpg,a dog,a brown dog\n", "'text' .* or 'description'"),
        ("image,caption,ground_truth\na.jpg,a dog,a pup\n", "'caption' .* or 'ground_truth'"),
        ("image,caption_en,caption_de\na.jpg,a dog,ein Hund\n", "--caption-column"),
        ("0\tdog\ta dog\n1\tcat\ta cat\n", "number them from 1"),
        ("a.jpg,a dog, running\n", "number them from 1"),
        ("2 dogs run\na cat sits\n", "number them from 1"),
        ("image,en,de\na.jpg,a dog,ein Hund\n", "--caption-column"),
        ("image,prediction\na.jpg,a dog\n", "--caption-column"),
        ([{"image": "a.jpg", "chat": [{"from": "gpt", "value": "It is."}] * 2}], "2 answers"),
        ("image,caption\na.jpg,[\u201ca dog\u201d \u201ca cat\u201d]\n", "straight quotation"),
        ("image,caption\na.jpg,#N/A\n", "line 2.*#N/A is a spreadsheet's error"),
        ("id,img_name,caption\n1,2,a dog\n2,1,a cat\n", "1, by 'id', or 2, by 'img_name'"),
        ("image,text,answer\na.jpg,Name it,dog\nb.jpg,Name it,cat\n", "or 'answer'"),
        ([{"image": "a.jpg", "exif": {"camera": "Acme Zoom"}}], "caption, among .*'exif.camera'"),
        ("image,label\na.jpg,dog\n", "no known column for the caption"),
        ('<?xml version="1.0"?>\n<a>\n<image name="a.jpg"/>', "is XML or HTML, which is not read"),
        ("<rows>\n<row>a.jpg,a dog</row>\n</rows>\n", "is XML"),
        ("<!DOCTYPE html><title>Sign in</title>", "is XML or HTML"),
        ([{"image": "a.jpg, b.jpg", "caption": ["a dog", "a cat"]}], "2 photos and 2 captions"),
        ("```json\n[]\n```", "not whole JSON"),
        ('{"a.jpg": "a dog", "a.jpg": "a cat"}', "'a.jpg' stands twice"),
        ({"en": RECORDS, "de": RECORDS}, "tables, en and de"),
        ({"a.jpg": [["a", "dog"]]}, "not whole captions"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "cannot be unpacked"),
        (b"PK\x03\x04 cut", "Excel workbook"),
        (b"PAR1 cut", "Parquet"),
        (CSV.encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_what_is_unclear_is_refused(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_compressed_file_is_held_to_the_limit(read, monkeypatch):
    monkeypatch.setattr(plain_text, "MAX_TEXT_BYTES", 1000)
    with pytest.raises(UserError, match="past the limit"):
        read(gzip.compress(CSV.encode() * 100))


def test_lists_of_single_words_are_read_only_if_named(read):
    tags = {"a.jpg": ("a", "dog", "runs")}
    with pytest.raises(UserError, match=r"single words.*--caption-column"):
        read(tags)
    assert read(tags, None, "caption") == tags


def test_the_rows_that_caption_writes_are_read_back(read):
    rows = "file,caption,familiar,error\n'-1.jpg,'+a dog,true,\nb.jpg,,,it is cut short"
    assert read(rows) == {"-1.jpg": ("+a dog",)}
    assert list(read.report.left_out) == ["rows with an error in place of a caption"]


def test_an_error_may_be_a_record(read):
    assert read([*RECORDS, {"image": "p3.jpg", "error": {"message": "too many"}}]) == CAPTIONS


def test_joined_captions_need_their_flag(read):
    joined = {"a.jpg": "a dog | a pup"}
    with pytest.raises(UserError, match="--caption-separator"):
        read(joined)
    assert read(joined, caption_separator="|") == {"a.jpg": ("a dog", "a pup")}
    assert read(joined, caption_separator="none") == {"a.jpg": ("a dog | a pup",)}


def with_answers(**columns):
    """A record for each of three photos. A text is the same for all, and `None` is the caption."""
    return [
        {"image": name, **{head: text or caption for head, text in columns.items()}}
        for name, caption in THREE.items()
    ]


THREE = {
    "a.jpg": "A dog runs on grass.",
    "b.jpg": "Two cats sleep in a box.",
    "c.jpg": "A red bus.",
}
ASKED = "Describe the photo."


@pytest.mark.parametrize(
    "columns",
    [
        {"text": ASKED, "answer": None},
        {"text": ASKED, "response": None},
        {"caption": ASKED, "blip": None},
        {"description": "Free delivery on all orders.", "alt": None},
        {"comment": "ok", "Titel": None},
        {"text": None, "title": None, "summary": "A photo"},
    ],
)
def test_a_known_head_does_not_beat_a_rival(read, columns):
    first, *_, last = columns
    with pytest.raises(UserError, match=f"'{first}' .*'{last}' .*--caption-column"):
        read(with_answers(**columns))
    head = next(head for head, text in columns.items() if text is None)
    assert read(with_answers(**columns), None, head) == {n: (c,) for n, c in THREE.items()}


@pytest.mark.parametrize(
    "columns",
    [
        {"prompt": ASKED, "text": None},
        {"prefix": "caption en", "suffix": None},
        {"description": None, "trip": "Our week by the sea"},
        {"caption": None, "description": "Free delivery on all orders."},
        {"text": None, "photographer": "Ann Lee", "license": "Free to use with credit"},
    ],
)
def test_other_sentences_are_no_rivals(read, columns):
    assert read(with_answers(**columns)) == {name: (text,) for name, text in THREE.items()}


@pytest.mark.parametrize("head", ["id", "image_id", "image"])
def test_numbers_beside_other_numbered_photos_are_refused(read, head):
    rows = [
        {head: n, "url": f"https://example.invalid/{3 - n}.jpg?w=9", "text": "a b"} for n in (1, 2)
    ]
    with pytest.raises(UserError, match=r"could be 1, .*/2\.jpg.*--image-column"):
        read(rows)
    assert list(read(rows, head)) == ["1", "2"]
    for row in rows:
        row["url"] = f"https://example.invalid/00{row[head]}.jpg"
    assert list(read(rows)) == ["1", "2"]


@pytest.mark.parametrize(
    "template",
    [
        *("{}<|im_end|>\n<|endoftext|>", "{} <|eot_id|>", "{}<end_of_turn><eos>", "{}<turn|>"),
        *("{}<\uff5cend\u2581of\u2581sentence\uff5c>", "{}[|endofturn|]", "<image>\n{}<EOS_TOKEN>"),
        "A chat with a helper. USER: <image>\nWhat is it? ASSISTANT: {}</s>",
        "[INST] <image>\nWhat is it? [/INST] {}",
        "<|im_start|>user\nWhat is it?<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>",
        "What is it?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n{}",
        "<start_of_turn>user\nWhat is it?<end_of_turn>\n<start_of_turn>model\n{}",
        "<|user|>\nWhat is it?<|end|>\n<|assistant|>\n{}<|end|>",
        "system\nYou are a helpful assistant.\nuser\nWhat is it?\nassistant\n{}",
        "user\n\nWhat is it?assistant\n\n{}",
        "user\n\n\nWhat is it?\nmodel\n{}",
        "User: What is it?\nAssistant: {}",
        "Question: what is it? Answer: {}",
        "<think>Let me look.</think>\n\n<answer>{}</answer>",
        ASKED + " {}",
        '<div class="a"><style>p {{top: 0}}</style><!-- x --><P>{}<br/><o:p></o:p></div>',
        "\x1b[32m{}\x1b[0m",
        "{}<|im_end|>\n<|im_start|>user\nAnd then?",
        "###Human: What is it? ###Assistant: {}###",
        "assistant\n{}<eoa>[UNUSED_TOKEN_145]",
        '<strong>{}<img alt="a > b"><span class="',
        "&lt;p&gt;{}&amp;nbsp;&lt;/p&gt;",
        "**{}**",
        "<GO> {} <STOP>",
    ],
)
def test_what_programs_leave_around_a_caption_is_dropped_and_counted(read, template):
    rows = [{"image": n, "prompt": ASKED, "caption": template.format(c)} for n, c in THREE.items()]
    assert read(rows) == {name: (caption,) for name, caption in THREE.items()}
    assert set(read.report.changed.values()) == {3}


@pytest.mark.parametrize(
    "caption",
    [
        "a photo of <my_dog> on a sofa",
        "A poster for a quiz. Q: how many? A: five",
        "A screen reads VIRTUAL ASSISTANT: hello",
        "a dress in the <style of Dior",
        "A <style> drawing of a ball.",
        "A <script> letter on a card.",
        "An arrow <!-- points left.",
        "A thumb on the <A> key, beside <b>.",
        "A graph of x<y and z=3 in red.",
        "A graph of x<y and z=3, with w>2.",
        "System: A: pump, B: valve.",
        "Q: how many? A: five",
        "User: Ann. Assistant: Bob.",
        "A badge that reads ASSISTANT: Ann",
        "Answer: 42, in chalk.",
        "A sign that says <STOP>",
        "A slide titled ### Response: times",
        "<GO> is painted on a road",
    ],
)
def test_a_caption_that_only_looks_like_markup_is_kept(read, caption):
    assert read([*RECORDS, {"image": "p3.jpg", "caption": caption}])["p3.jpg"] == (caption,)


@pytest.mark.parametrize("caption", ["Q: how many? A: five", "A sign that says <STOP>"])
def test_one_row_settles_nothing(read, caption):
    assert read({"a.jpg": caption}) == {"a.jpg": (caption,)}


def test_airtables_attachments_name_the_photos(read):
    rows = [[f"Pet {n}", c, f"{name} (https://x.invalid/{n})"] for n, (name, c) in enumerate(PAIRS)]
    assert read(table_text([["Name", "Caption", "Attachments"], *rows])) == CAPTIONS


def test_a_column_may_hold_text_in_some_rows_and_records_in_others(read):
    rows = [{"image": "p1.jpg", "caption": {"text": CAPTIONS["p1.jpg"]}}, RECORDS[2]]
    assert read(rows) == read(rows, None, "caption") == CAPTIONS


@pytest.mark.parametrize("nothing", ["NULL", "N/A", "\\N"])
def test_a_databases_empty_cell_is_no_caption(read, nothing):
    assert read(table_text([["image", "caption"], *PAIRS, ["p2.jpg", nothing]])) == CAPTIONS


@pytest.mark.parametrize(
    "prompt", [f"{ASKED} ", "caption en\n", "Say what you see:", "Describe it well "]
)
def test_an_opening_that_all_share_needs_its_flag(read, prompt):
    echoed = {name: prompt + caption for name, caption in THREE.items()}
    with pytest.raises(UserError, match=f"{prompt.strip()}.*--shared-opening"):
        read(echoed)
    assert read(echoed, shared_opening="drop") == {n: (c,) for n, c in THREE.items()}
    assert read(echoed, shared_opening="keep")["c.jpg"][0].startswith(prompt.strip())


def test_prompts_that_differ_need_the_flag_too(read):
    prompts = ["What is this?", ASKED, ""]
    echoed = {name: f"{p} {c}" for p, (name, c) in zip(prompts, THREE.items(), strict=True)}
    with pytest.raises(UserError, match="--shared-opening"):
        read(echoed)
    assert read(echoed, shared_opening="drop") == {n: (c,) for n, c in THREE.items()}


@pytest.mark.parametrize("content", [[{"image": "a.jpg", "img_id": 0}], "a.jpg\n", "image\na.jpg"])
def test_a_list_of_images_needs_no_captions(read, content):
    assert read(content) == {"a.jpg": ()}


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["train.csv", "my_test.csv"], ["train", "test"]),
        (["trainset.csv", "my_eval.csv", "a_holdout_set.csv"], ["train", "val", "test"]),
        (["train.csv", "eval.csv"], ["train", "test"]),
        (["train.csv", "val.csv", "eval.csv"], ["train", "val", "test"]),
        (["eval.csv"], [""]),
        (["all.csv", "dev/captions.csv"], ["", "val"]),
        (["train.csv", "more.csv"], ["", ""]),
        (["captions_val2017.csv"], [""]),
        (["dev/train.csv", "dev/more.csv"], ["", ""]),
        (["test.csv"], ["test"]),
    ],
)
def test_files_named_after_splits_keep_them(tmp_path, names, splits):
    (tmp_path / "dev").mkdir()
    paths = [str(files.write_lines(tmp_path / n, [f"{len(n)}.jpg,a dog"])) for n in names]
    images = read_captions_files(paths, ReadingOptions(), ReadingReport())
    assert [image.split for image in images] == splits


def test_a_workbook(read, tmp_path):
    def saved(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    header = ["image", "caption"]
    assert read(saved(About=[[1, "Our pets"]], Pets=[["Pets"], [], header, *PAIRS])) == CAPTIONS
    assert read(saved(Pets=PAIRS), "1", "2") == CAPTIONS
    assert read(saved(train=[header, *PAIRS[:2]], test=[header, PAIRS[2]])) == CAPTIONS
    assert read.splits == ["train", "test"]
    assert read(saved(Pets=[header, [7.0, 1984], ["007", "a dog"]])) == {
        "7": ("1984",),
        "007": ("a dog",),
    }
    with pytest.raises(UserError, match="tables, old and new"):
        read(saved(old=[header, *PAIRS], new=[header, *PAIRS]))


def test_a_workbook_is_read_as_it_is_shown(read, tmp_path):
    book = openpyxl.Workbook()
    sheet, drafts = book.active, book.create_sheet("drafts")
    sheet.append(["image", "caption", "caption 2", "split"])
    sheet.append(["tile_x1024_y0.png", "a dog_x000D_runs", "a draft", "test"])
    sheet.append(["hidden.png", "a cat", "a draft", "train"])
    sheet.append(["tile_x005F_x0000_y0.png", "a bus", "a draft", "train"])
    drafts.append(["draft.png", "a draft"])
    drafts.sheet_state, sheet.row_dimensions[3].hidden = "hidden", True
    sheet.column_dimensions.group("C", "D", hidden=True)
    book.save(path := tmp_path / "book.xlsx")
    assert read(path) == {"tile_x1024_y0.png": ("a dog runs",), "tile_x0000_y0.png": ("a bus",)}
    assert read.splits == ["test", "train"]
    assert list(read.report.left_out) == ["hidden rows", "hidden columns", "hidden sheets"]


def test_parquet_with_bare_bytes_and_dates_that_python_lacks(read, tmp_path):
    columns = {
        "image": [name.encode() for name in CAPTIONS],
        "caption": [[caption.encode() for caption in own] for own in CAPTIONS.values()],
        "thumbnail": [b"\xff\xd8"] * 2,
        "fine": pyarrow.array([1, 2], pyarrow.timestamp("ns")),
        "far": pyarrow.array([2**62] * 2, pyarrow.timestamp("us")),
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "part.parquet")
    assert read(tmp_path / "part.parquet") == CAPTIONS


def test_sidecars_of_two_endings_need_their_flag(read, tmp_path):
    (folder := tmp_path / "pets").mkdir()
    for name, text in {"a.jpg": "", "a.caption": "a dog", "README.txt": "Our pets"}.items():
        (folder / name).write_text(text)
    assert read(folder) == {"a.jpg": ("a dog",)}
    (folder / "a.txt").write_text("dog, grass")
    with pytest.raises(UserError, match=r"\.txt and \.caption.*--sidecar-ending"):
        read(folder)
    assert read(folder, sidecar_ending="caption") == {"a.jpg": ("a dog",)}


@pytest.mark.parametrize(
    "text",
    [
        "A dog runs.\n\nThe sky is blue.",
        "A dog\n- brown",
        "A dog runs. The sun shines.\nGrass grows.",
        "A dog runs.\nIt is brown.",
        "A dog runs over the\ngreen grass.",
    ],
)
def test_a_sidecar_that_may_be_one_description_needs_its_flag(read, tmp_path, text):
    (folder := tmp_path / "pets").mkdir()
    (folder / "a.txt").write_text(text)
    with pytest.raises(UserError, match="--caption-per file or --caption-per line"):
        read(folder)
    assert read(folder, caption_per="file") == {"a": (" ".join(text.split()),)}
    assert len(read(folder, caption_per="line")["a"]) == 2


def test_parquet_with_photos_inside(read, tmp_path):
    rows = [{"image": {"bytes": b"\xff", "path": n}, "text": own} for n, own in CAPTIONS.items()]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "part.parquet")
    assert read(tmp_path / "part.parquet") == CAPTIONS


def test_a_text_file_beside_each_photo(read, tmp_path):
    for split, (name, own) in zip(("train", "val"), CAPTIONS.items(), strict=True):
        (folder := tmp_path / "pets" / split).mkdir(parents=True)
        files.write_lines((folder / name).with_suffix(".txt"), [*own, ""])
    assert list(read(tmp_path / "pets")) == ["train/p1", "val/p2"]
    for name in ("train/p1.jpg", "val/p2.jpg", "README.txt"):
        (tmp_path / "pets" / name).touch()
    assert list(read(tmp_path / "pets").values()) == list(CAPTIONS.values())
    assert read.splits == ["train", "val"]
    assert len(read.report.left_out["text files with no photo"]) == 1
    (tmp_path / "pets/val/p2.png").touch()
    with pytest.raises(UserError, match=r"p2\.jpg or p2\.png"):
        read(tmp_path / "pets")


def test_the_summary_says_what_was_read(shop):
    rows = [["image", "caption", "set", "notes"]]
    rows += [[p.name, f"<s> {p.captions[0]}", p.split, "too dark"] for p in shop.photos]
    shop.prepare(captions=files.write_lines(shop / "t.csv", [table_text(rows)]))
    first = shop.photos[0]
    for phrase in (
        '6 images from "image"; splits from "set"; 6 captions from "caption"',
        f'{first.captions[0]!r} for {first.name}; not read: "notes"',
        f"6 images matched by file name, such as 7 to {first.name}",
        "markers were dropped: 6",
    ):
        assert phrase in shop.summary


@pytest.mark.parametrize(
    "content",
    [
        "File.name,Alt.Text\na.jpg,A dog runs.\nb.jpg,A cat sits.\n",
        "Input.image_url,Answer.summary\na.jpg,A dog runs.\nb.jpg,A cat sits.\n",
        "image,caption\na.jpg,<b>A dog runs.\nb.jpg,A cat sits.\n",
        [
            {"image": "a.jpg", "regions": [{"x": 1, "phrase": "A dog runs."}]},
            {"image": "b.jpg", "regions": [{"x": 2, "phrase": "A cat sits."}]},
        ],
    ],
)
def test_dots_in_heads_and_open_tags_need_no_flag(read, content):
    assert read(content) == {"a.jpg": ("A dog runs.",), "b.jpg": ("A cat sits.",)}
