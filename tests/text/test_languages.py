import pytest

from input_pipeline.text.languages import choose_tokenizer
from input_pipeline.text.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("caption", "kind", "sentence_ends"),
    [
        ("一只狗在草地上奔跑。", "characters", False),
        ("犬が走っている。猫は寝ている。", "characters", True),
        ("สุนัขวิ่งบนสนามหญ้าสีเขียว และ แมว นอน", "characters", False),
        ("一只 狗 在 草地 上 奔跑 。", "words", False),
        ("개가 잔디밭에서 달린다.", "words", False),
        ("A dog runs. It is wet.", "words", True),
        ("A dog runs . It is wet", "words", True),
        ("Dr. Li has 3.5 dogs in the U.S. today...", "words", False),
    ],
)
def test_the_tokenizer_follows_from_the_captions_and_says_why(caption, kind, sentence_ends):
    tokenizer, reasons = choose_tokenizer([caption, "A cat."])
    assert tokenizer == Tokenizer(kind, sentence_ends)
    assert len(reasons) == (kind != "words") + sentence_ends


def test_flags_override_it_either_way():
    paragraphs = ["犬が走っている。猫は寝ている。"]
    assert choose_tokenizer(paragraphs, "words", False) == (Tokenizer(), [])
    assert choose_tokenizer(paragraphs, "whitespace") == (Tokenizer("whitespace"), [])
    assert choose_tokenizer(["A cat."], "characters", True) == (Tokenizer("characters", True), [])


def test_a_few_odd_captions_change_nothing():
    odd = ["一只狗在草地上奔跑。", "A dog runs. It is wet."]
    assert choose_tokenizer([*odd, *["A cat."] * 10]) == choose_tokenizer([]) == (Tokenizer(), [])
