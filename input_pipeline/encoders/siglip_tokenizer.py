"""Texts as SigLIP was trained to read them: in lower case, with an end token, padded."""

import string
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import sentencepiece

from input_pipeline.errors import UserError

_OF_SIGLIP_1 = "spiece.model"
# Gemma's, in two forms. The first loads far faster, but `save_pretrained` writes only the second.
_OF_SIGLIP_2 = ("tokenizer.model", "tokenizer.json")
_END, _PADDING_OF_SIGLIP_2 = 1, 0  # SigLIP 1 pads with its end token
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class SiglipTokenizer:
    def __init__(self, folder: Path, length: int) -> None:
        paths = [folder / name for name in (_OF_SIGLIP_1, *_OF_SIGLIP_2)]
        if not (path := next(filter(Path.exists, paths), None)):
            raise UserError(
                f"{folder} has no tokenizer, which its text tower needs. Save the processor of "
                "the model that it was made from into that folder."
            )
        self._is_siglip_1, self._length = path.name == _OF_SIGLIP_1, length
        try:
            self._encode = _load(path)
        except Exception as error:  # `tokenizers` raises nothing narrower
            raise UserError(f"{path} is damaged ({error}). Copy it again.") from error

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, length]. A longer text is cut."""
        padding = _END if self._is_siglip_1 else _PADDING_OF_SIGLIP_2
        ids = np.full((len(texts), self._length), padding)
        for row, text in zip(ids, texts, strict=True):
            pieces = [*self._pieces(text)[: self._length - 1], _END]
            row[: len(pieces)] = pieces
        return ids

    def fits(self, text: str) -> bool:
        return len(self._pieces(text)) < self._length

    def _pieces(self, text: str) -> list[int]:
        text = text.lower().encode(errors="replace").decode()  # half a surrogate pair is refused
        if self._is_siglip_1:
            text = " ".join(text.translate(_NO_PUNCTUATION).split())
        return self._encode(text)


def _load(path: Path) -> Callable[[str], list[int]]:
    if path.suffix == ".model":
        return sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes()).encode
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "<eos>" in a caption is text
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids
