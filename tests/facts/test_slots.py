import pytest
from hypothesis import given
from hypothesis import strategies as st

from caption_core.writing.finishing import as_spelt, led_by, shortened
from input_pipeline.text.facts import SLOT, FactColumns, asked, fact_text
from input_pipeline.text.tokenizer import KINDS, Tokenizer

COLUMNS = FactColumns(("brand", "place"), ("given", "given"))
VALUES = st.text(min_size=1, max_size=20).map(fact_text).filter(bool)


@pytest.mark.parametrize(
    ("caption", "facts", "expected"),
    [
        ("Red Tape Red Shoes", {"brand": "Red Tape"}, "Äx & Søn Red Shoes"),
        ("NIKE's shoes, unlike Nikes", {"brand": "Nike"}, "Äx & Søn's shoes, unlike Nikes"),
        ("York Tea in New York", {"brand": "York", "place": "New York"}, "Äx & Søn Tea in Oslo"),
        ("A C++ (5) book", {"brand": "C++ (5)"}, "A Äx & Søn book"),
        ("黑色耐克男鞋", {"brand": "耐克"}, "黑色Äx & Søn男鞋"),
        ("A dog", {}, "A dog"),
        ("Levi\u2019s Cafe\u0301", {"brand": "Levi's", "place": "Café"}, "Äx & Søn Oslo"),
        (
            "MEN'S 2.5 inch XFactor, S",
            {"brand": "S", "place": "2"},
            "MEN'S 2.5 inch XFactor, Äx & Søn",
        ),
        ("A farm in Gary, IN", {"brand": "A", "place": "IN"}, "A farm in Gary, Oslo"),
    ],
)
def test_other_facts_take_the_place_of_a_captions_own(caption, facts, expected):
    marked = COLUMNS.mark(caption, facts)
    assert COLUMNS.fill(marked, {"brand": "Äx & Søn", "place": "Oslo"}) == expected


@given(brand=VALUES, place=VALUES)
def test_any_value_is_written_as_it_is(brand, place):
    filled = COLUMNS.fill("Xfacta shoes in xfactb.", {"brand": brand, "place": place})
    assert filled == f"{brand} shoes in {place}."


@pytest.mark.parametrize("kind", KINDS)
def test_a_slot_is_one_token(kind):
    marked = COLUMNS.mark("a Red Tape shoe", {"brand": "Red Tape"})
    assert [bool(SLOT.fullmatch(t)) for t in Tokenizer(kind).split(marked)] == [False, True, False]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("Xfacta Xfactb Black Shoes", "Black Shoes"),
        ("Xfacta's black shoes", "Black shoes"),
        ("A lake by Xfacta, at dusk.", "A lake, at dusk."),
        ("A lake in Xfactb (Xfacta).", "A lake."),
        ("In Xfactb, a dog runs", "A dog runs"),
        ("Black shoes - Xfacta", "Black shoes"),
        ("A man in Xfacta shoes", "A man in shoes"),
        ("Shoes, Xfacta, black", "Shoes, black"),
        ("Shoes - Xfacta - black", "Shoes - black"),
    ],
)
def test_a_missing_fact_leaves_no_trace(marked, expected):
    assert COLUMNS.fill(marked, {}) == expected
    parts = list(COLUMNS.fill_parts(Tokenizer().split(marked.lower()), marked.lower(), {}))
    assert [part for part in parts if part] == Tokenizer().split(expected)


def test_a_slot_in_pieces_shows_its_fact_on_the_last():
    parts = COLUMNS.fill_parts(["X", "fact", "a", "Shoes"], "Xfacta Shoes", {"brand": "Red Tape"})
    assert list(parts) == ["", "", "Red Tape", "Shoes"]


def test_a_column_takes_the_case_that_the_captions_give_it():
    rows = [("Acme shoes in red", "ACME", "Red"), ("Blue boots by Bo Co", "BO CO", "Blue")]
    captions = [(text, {"brand": brand, "colour": colour}) for text, brand, colour in rows * 2]
    captions.append(("A navy blue cap", {"colour": "Navy Blue"}))
    columns = FactColumns.learn(["brand", "colour"], captions)
    assert columns.fill("xfacta in xfactb", {"brand": "H&M", "colour": "Tan"}) == "H&M in tan"
    assert columns.fill("Xfacta", {"brand": "LEVI'S CO"}) == "Levi's Co"
    assert columns.fill("Xfactb xfacta", {"brand": "eBike", "colour": "Tan"}) == "Tan eBike"


def test_a_prompt_holds_the_facts_that_it_names_and_lists_the_others():
    facts = {"brand": "{year}", "year": "1990"}
    assert (
        asked("Title this {brand} {x}.", facts, ["brand"]) == "year: 1990\nTitle this {year} {x}."
    )
    assert asked("Title this shoe by {brand}.", {}, ["brand"]) == "Title this shoe."


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1990.0, "1990"),
        (9.100000381469727, "9.1"),
        ("1923-05-01 00:00:00", "1923-05-01"),
        (float("nan"), ""),
        (["a", None, " b\nc"], "a, b c"),
    ],
)
def test_values_from_python_become_text(value, text):
    assert fact_text(value) == text


@pytest.mark.parametrize(
    ("caption", "most", "expected"),
    [
        ("A dog runs. It is wet and very cold.", 6, "A dog runs."),
        ("A big, wet dog runs.", 2, "A big"),
        ("Dr. Martens Men Black Boots", 3, "Dr. Martens Men"),
        ("A dog runs.", 3, "A dog runs."),
        ("一只狗在跑。", 3, "一只狗"),
    ],
)
def test_a_long_caption_is_cut_back(caption, most, expected):
    assert shortened(caption, most) == expected


def test_a_lead_and_a_doubtful_word_keep_their_spelling():
    assert [led_by(lead, "A dog") for lead in ("", "zqx,", "zqx, ")] == [
        "A dog",
        *["zqx, A dog"] * 2,
    ]
    assert [as_spelt(word, "Tanned TAN 黑鞋") for word in ("tan", "鞋", "an")] == [
        "TAN",
        "鞋",
        None,
    ]
