"""TFRecord's frame around an image's features, which lets TensorFlow seek to them and check them.

None of its operations can seek in a flat file that is not on a local disk.
"""

from typing import NamedTuple

import numpy as np

HEAD, TAIL = 12, 4  # the content's length with a checksum, and the content's checksum


class Records(NamedTuple):
    """Where each image's frame starts."""

    files: list[str]
    offsets: np.ndarray


def crc32c(content: bytes | np.ndarray) -> int:
    """Of bytes, or of a read-only array."""
    import google_crc32c  # which a machine that only runs the benchmarks may lack

    return google_crc32c.value(content)


def checksum(content: bytes) -> bytes:
    crc = crc32c(content)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def spare_rows(width: int) -> int:
    """How many rows of features.bin are left free before an image's, and after them."""
    return -(-HEAD // (2 * width))


def framed(features: np.ndarray) -> bytes:
    """Its record, padded to whole rows, so that the file can still be read as one flat array."""
    content, room = features.tobytes(), spare_rows(features.shape[1]) * features[0].nbytes
    length = len(content).to_bytes(8, "little")
    head = (length + checksum(length)).rjust(room, b"\0")
    return head + content + checksum(content).ljust(room, b"\0")
