import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caption_core.scoring.caption_files import read_references
from caption_core.scoring.java_tokenizer import java_tokens
from input_pipeline.text.tokenizer import detokenize, tokenize
from tests.conftest import skip_or_fail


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
    assert detokenize(tokens.split()) == written


pieces = ["dog", "can", "not", "n't", "'s", "'", "n", "o'", "u.s.", "st.", "5", *"().,-%/ é"]


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(pieces), min_size=1).map("".join), st.randoms(use_true_random=False)
)
def test_any_sequence_of_words_is_written_so_that_it_reads_back(text, random):
    tokens = tokenize(text)
    random.shuffle(tokens)
    assert tokenize(detokenize(tokens)) == tokens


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
    captions = [c for image in read_references(real_data / file, "utf-8") for c in image.captions]
    pairs = zip(captions, java_tokens(captions), strict=True)
    differ = sum(tokenize(caption) != official.split() for caption, official in pairs)
    print(f"{file}: {differ} of {len(captions):,} captions differ")
    assert differ / len(captions) < 0.001
