"""Texts as SigLIP was trained to read them: in lower case, with an end token, padded."""

import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sentencepiece

from input_pipeline.errors import UserError

_FIRST, _SECOND = "spiece.model", "tokenizer.model"  # of SigLIP, and of SigLIP 2 (Gemma's)
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Tokenizer:
    def __init__(self, folder: Path, length: int) -> None:
        self._is_first, self._length = (folder / _FIRST).exists(), length
        path = folder / (_FIRST if self._is_first else _SECOND)
        try:
            self._pieces = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"{folder} has no readable {_FIRST} or {_SECOND}, which its text tower needs. "
                "Copy that file from the model that it was made from."
            ) from error

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, length]. A longer text is cut."""
        end = self._pieces.eos_id()
        ids = np.full((len(texts), self._length), end if self._is_first else self._pieces.pad_id())
        for row, text in zip(ids, texts, strict=True):
            text = text.lower()
            if self._is_first:
                text = " ".join(text.translate(_NO_PUNCTUATION).split())
            pieces = [*self._pieces.encode(text)[: self._length - 1], end]
            row[: len(pieces)] = pieces
        return ids
