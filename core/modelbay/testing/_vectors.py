"""Vectors for tests, made without a model."""

import math
import re
from hashlib import blake2s


def word_vector(text: str, dimensions: int) -> list[float]:
    """A vector of length 1, the same in every process. Texts that share words or parts of words are near."""
    vector = [0.0] * dimensions
    for word in re.findall(r"\w+", text.casefold()) or [text]:
        marked = f"<{word}>"
        for start in range(len(word)):
            digest = blake2s(marked[start : start + 3].encode(errors="replace"), digest_size=5).digest()
            # With a random sign, what unrelated texts share by chance cancels out.
            vector[int.from_bytes(digest[1:]) % dimensions] += 1 if digest[0] % 2 else -1
    if not any(vector):
        vector[0] = 1.0
    length = math.hypot(*vector)
    return [number / length for number in vector]
