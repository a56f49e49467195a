"""Case and punctuation, on made-up captions whose right writing is known."""

import itertools
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caption_core.writing.writer import Writer
from input_pipeline.text.tokenizer import KINDS, Tokenizer
from input_pipeline.text.vocabulary import Vocabulary


def learnt(captions, tokenizer=None, min_count=1):
    """A writer that has been through its stored form."""
    tokenizer = tokenizer or Tokenizer()
    tokens = [token for caption in captions for token in tokenizer.split(caption)]
    writer = Writer.learn(
        [*enumerate(captions)], Vocabulary.build(tokens, (), min_count, tokenizer)
    )
    return Writer.of_document(json.loads(json.dumps(writer.document())), tokenizer)


def rewritten(writer, caption):
    return writer.write(writer.tokenizer.split(caption))


STYLES = {
    "catalogue": "Red|Dark red|Blue|Pale green/, checked|, striped| and white, dotted/"
    " cloth| silk| wool/, equal size|; 3.5 cm| (worn)|/.| - from Paris.",
    "names": "A man|A new car|The TV|An iPhone/ in New York| near a new bus| by McDonald's/"
    " at night| in May| on an iPhone| on TV/.",
    "german": "Ein Hund|Eine Katze|Ein Kind/ will essen| sieht das Essen| läuft/"
    " auf der Straße| im Park|, weil es regnet/.",
    "quotes": 'A sign|A T-shirt|The dogs\' bowl/ says "Stop"| says "No Entry"| reads “Go”| is red/'
    " in white| for $5| at 5:30| (50% off)/!",
    "inches": 'A red ball|A green box|A "Go" sign/, 2" wide|, 3.5" tall|, 8x10"| by "Route 66"'
    "/ in oak| on a mat|/.",
    "french": "L’eau|Un chien|Une île/ près de l’église| sous « la Lune »| : bleu/ ici| à Nice/ !",
    "turkish": "İki kedi|Bir köpek|Üç kuş/ İzmir'de| Ankara'da| evde/ uyuyor| koşuyor| var/.",
    "spanish": "¡Un perro|¡Un gato|¡Una vaca/ corre| salta| come/ aquí| en Perú| allí/!",
    "lower": "a dog|the cat|two men/ in paris| on grass|, wet,/ at night| runs| is here",
    "titles": "Red|Blue|Old/ Chair| Table| Lamp/ with Arms| in Oak| of Steel",
    "capitals": "A RED|THE BLUE|AN OLD/ CHAIR| TABLE| LAMP/, OAK| IN A BOX| OF STEEL",
    "chinese": "一只狗|两只猫|穿T恤的人/在草地上，|在New York，|看《西游》，/跑、跳|睡觉|玩球/。",
    "sentences": "A dog|Dr. Li|The cat/ runs.| sits, wet.| is in Rome!/ It| She| Nobody/ sleeps.",
}
TOKENIZERS = {"chinese": Tokenizer("characters"), "sentences": Tokenizer(sentence_ends=True)}


@pytest.mark.parametrize("style", STYLES)
def test_captions_that_it_has_not_seen_come_back_as_they_were_written(style):
    slots = [slot.split("|") for slot in STYLES[style].split("/")]
    captions = list(map("".join, itertools.product(*slots)))
    random.Random(0).shuffle(captions)
    unseen, training = captions[: len(captions) // 4], captions[len(captions) // 4 :]
    writer = learnt(training, TOKENIZERS.get(style))
    assert [rewritten(writer, caption) for caption in unseen] == unseen


def test_a_few_captions_come_back_whole():
    captions = ["Red, checked cloth.", "A red bus in Paris", "blue; soft", 'The "Old" Inn, etc.']
    writer = learnt(captions * 2)
    assert [rewritten(writer, caption) for caption in captions] == captions


def test_uneven_writing_comes_back_in_its_commonest_form():
    writer = learnt(["A man 's dog runs , wet ."] * 3 + ["a man 's dog runs,wet"])
    assert rewritten(writer, "a man's dog runs wet") == "A man's dog runs, wet."


def test_a_quote_that_opens_is_closed():
    writer = learnt(['A sign says "stop" here.', 'A sign says "go" here.'] * 5)
    for caption in ("a sign says", "a sign says here a sign", "stop here", "says says go go"):
        assert rewritten(writer, caption).count('"') in (0, 2, 4)


def test_an_inch_mark_opens_no_quote():
    captions = [f'A {colour} ball, {n}" wide.' for colour in ("red", "blue") for n in (2, 3, 4)]
    writer = learnt(captions)
    assert [rewritten(writer, caption) for caption in captions] == captions


def test_tokens_that_the_user_split_stay_as_they_are():
    writer = learnt(["A dog , wet ."], Tokenizer("whitespace"))
    assert writer.write(["dog", ",", "A", "."]) == "dog , A ."


def test_it_keeps_no_rare_word_and_no_caption():
    captions = ["Red, checked cloth.", "A red bus."] * 2 + ["Cloth, for McSecret."]
    stored = json.dumps(learnt(captions, min_count=2).document()).lower()
    assert "red checked" in stored
    assert not any(text in stored for text in ("secret", "checked cloth.", "red checked cloth"))


PIECES = ["Dog", "can", "NOT", "n't", "’s", "'", "n", "O'", "U.S.", "St", "5", "<unk>", "ß", " "]
PIECES += [*'().,-%/ é"“”İIı狗。，Σ?:', "\u0301", "\u00ad"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=150)
@given(
    st.builds(Tokenizer, st.sampled_from(KINDS), st.booleans()),
    st.lists(texts, max_size=4),
    st.randoms(use_true_random=False),
)
def test_the_text_always_splits_into_the_tokens_given(tokenizer, captions, random):
    tokens = [token for caption in captions for token in tokenizer.split(caption)]
    random.shuffle(tokens)
    assert tokenizer.split(learnt(captions, tokenizer).write(tokens)) == tokens
