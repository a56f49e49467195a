import shutil
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caption_core.scoring.java import java_tokens
from input_pipeline import UserError
from input_pipeline.text.tokenizer import KINDS, WORDS, Tokenizer, tokenize
from input_pipeline.text.vocabulary import UNKNOWN, Vocabulary
from tests.conftest import skip_or_fail
from tests.scoring.corpus import read_references


@pytest.mark.parametrize(
    ("caption", "tokens", "written"),
    [
        ("A man's dog isn't here.", "a man 's dog is n't here", "a man's dog isn't here"),
        ("It CANNOT\tgo,\r\nno!", "it can not go no", "it cannot go no"),
        ("A t-shirt (3.5) at 5:30", "a t-shirt -lrb- 3.5 -rrb- at 5:30", "a t-shirt (3.5) at 5:30"),
        ("The dog’s cafe\u0301", "the dog 's café", "the dog's café"),
        ("कुत्ता दौड़ता है।", "कुत्ता दौड़ता है", "कुत्ता दौड़ता है"),
    ],
)
def test_known_captions(caption, tokens, written):
    assert tokenize(caption) == tokens.split()
    assert WORDS.join(tokens.split()) == written


@pytest.mark.parametrize(
    ("caption", "written"),
    [
        ("Pendant qu’il pleut, c'est l'été. Il n'y a qu'à s'y abriter", None),
        ("Aujourd'hui, jusqu'au soir: sull'acqua c'è un'anatra dell'Alaska", None),
        ("П'ять м’ячів на подвір'ї.", None),
        ("İki kedi ve iki köpek.", "iki kedi ve iki köpek"),
        ("Işık, İzmir'de Ali'nin Ankara'daki evi", "ışık izmir'de ali'nin ankara'daki evi"),
        ("Un col·legi", None),
        ("ג'ירפה ליד צה״ל", None),
        ("كَلْبٌ يَرْكُضُ", None),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_words_of_other_languages_stay_whole(caption, written, form):
    written = written or caption.lower().translate(str.maketrans("’", "'", ",.:"))
    tokens = tokenize(unicodedata.normalize(form, caption))
    assert tokens == unicodedata.normalize("NFC", written).split()
    assert WORDS.join(tokens) == " ".join(tokens)


def test_the_first_version_keeps_its_rules_and_english_its_tokens():
    first = Tokenizer(version=1)
    assert first.split("Qu'il м'яч İki <unk>") == "qu il м яч i\u0307ki < unk >".split()  # noqa: SIM905
    english = (
        "Ma'am, y'all c'mon! I'd ne'er rock'n'roll at five o'clock in Hawai'i. The café's li'l "
        "dogs' bowls, the dogs'ears, gov't 'til the '90s; 'tis O'Neil's 'art', get'em"
    )
    assert tokenize(english) == first.split(english)
    with pytest.raises(UserError, match="newer"):
        Tokenizer(version=99)


@pytest.mark.parametrize(
    ("tokenizer", "caption", "tokens", "written"),
    [
        (
            Tokenizer("characters"),
            "3个 穿T恤的人，在New York跑3.5公里。",
            "3 个 穿 t 恤 的 人 在 new york 跑 3.5 公 里",
            "3个穿t恤的人在new york跑3.5公里",
        ),
        (Tokenizer("characters"), "人々がコーヒー", "人 々 が コ ー ヒ ー", "人々がコーヒー"),
        (Tokenizer("characters"), "สุนัขวิ่ง", "สุ นั ข วิ่ ง", "สุนัขวิ่ง"),
        (Tokenizer("characters"), "개가 달린다 dog's", "개가 달린다 dog 's", "개가 달린다 dog's"),
        (Tokenizer("characters", True), "狗跑。3只猫！", "狗 跑 。 3 只 猫 ！", "狗跑。3只猫！"),
        (Tokenizer("whitespace"), "A dog 's  (toy) .", "A dog 's (toy) .", "A dog 's (toy) ."),
        (
            Tokenizer(sentence_ends=True),
            "Dr. Li sees 3.5 cm... Why?! No effusion (left).",
            "dr. li sees 3.5 cm . why ? no effusion -lrb- left -rrb- .",
            "dr. li sees 3.5 cm. why? no effusion (left).",
        ),
    ],
)
def test_each_kind_splits_and_writes_back(tokenizer, caption, tokens, written):
    assert tokenizer.split(caption) == tokens.split()
    assert tokenizer.join(tokens.split()) == written


@pytest.mark.parametrize("kind", KINDS)
def test_a_marker_for_an_unknown_word_is_the_unknown_word(kind):
    tokenizer = Tokenizer(kind)
    tokens = tokenizer.split("a <unk> <UNK> [UNK] <unknown>")
    vocabulary = Vocabulary.build(tokens, tokens, 1, tokenizer).extended(tokens)
    assert vocabulary.words[4:] == ("a",)
    assert vocabulary.encode(tokens) == [4, *[UNKNOWN] * 4]
    assert vocabulary.tokenize(vocabulary.decode([4, UNKNOWN])) == ["a", "<unk>"]


pieces = ["dog", "can", "not", "n't", "'s", "'", "n", "o'", "u.s.", "st.", "5", *"().,-%/ é"]
pieces += ["qu'", "<unk>", "\u0301", *"İI狗。วิ?<"]


@settings(max_examples=1000)
@given(
    st.builds(Tokenizer, st.sampled_from(KINDS), st.booleans()),
    st.lists(st.sampled_from(pieces), min_size=1).map("".join),
    st.randoms(use_true_random=False),
)
def test_any_sequence_of_words_is_written_so_that_it_reads_back(tokenizer, text, random):
    tokens = tokenizer.split(text)
    random.shuffle(tokens)
    assert tokenizer.split(tokenizer.join(tokens)) == tokens


@pytest.mark.extras
@pytest.mark.parametrize(
    "file",
    [
        "coco/captions_val2017.json",
        "coco/captions_karpathy_test.json",
        "flickr8k/dataset_flickr8k.json",
    ],
)
def test_tokens_are_those_of_the_official_java_tokenizer(real_data, file):
    if not shutil.which("java"):
        skip_or_fail("pycocoevalcap's tokenizer needs java")
    captions = [c for image in read_references(real_data / file) for c in image.captions]
    pairs = zip(captions, java_tokens(captions), strict=True)
    differ = sum(tokenize(caption) != official.split() for caption, official in pairs)
    print(f"{file}: {differ} of {len(captions):,} captions differ")
    assert differ / len(captions) < 0.001
