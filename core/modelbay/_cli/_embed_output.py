"""The formats that `embed` writes. A file gets its name only once it is whole."""

import json
import os
import shutil
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from modelbay._values import Embeddings

from ._embed_input import Line
from ._output import counted, note
from ._parser import WrongUsageError

_NPY_MAGIC = b"\x93NUMPY\x01\x00"
#: With the magic and this length's own two bytes, the data starts at 128, whatever the shape.
_NPY_HEADER_BYTES = 118


class Writer:
    """Writes vectors in one format.

    Attributes:
        count: How many vectors have been written.
        last: The line of the latest.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.count = 0
        self.last: Line | None = None

    def write(self, lines: Sequence[Line], vectors: Embeddings) -> None:
        """Write the vector of each line. Further vectors are ignored."""
        if lines:
            self._append(lines, vectors)
            self.stream.flush()
            self.count += len(lines)
            self.last = lines[-1]

    def _append(self, lines: Sequence[Line], vectors: Embeddings) -> None:
        raise NotImplementedError


class _JsonLines(Writer):
    def _append(self, lines: Sequence[Line], vectors: Embeddings) -> None:
        # Nine digits give back the same float32, in half the room that Python's own form takes.
        numbers = ",".join(["%.9g"] * vectors.dimensions)
        for line, vector in zip(lines, vectors, strict=False):
            about = json.dumps({"file": line.file, "line": line.number, "text": line.text, "space": vectors.space})
            self.stream.write(f'{about[:-1]}, "embedding": [{numbers % tuple(vector)}]}}\n'.encode())


class _Npy(Writer):
    """NumPy's format, version 1.0. The header is rewritten as the array grows, so the file is always readable."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._write_header(0, 0)

    def _append(self, lines: Sequence[Line], vectors: Embeddings) -> None:
        self.stream.write(vectors.data[: len(vectors.data) // len(vectors) * len(lines)])
        self._write_header(self.count + len(lines), vectors.dimensions)

    def _write_header(self, rows: int, columns: int) -> None:
        header = repr({"descr": "<f4", "fortran_order": False, "shape": (rows, columns)}).ljust(_NPY_HEADER_BYTES - 1)
        self.stream.seek(0)
        self.stream.write(_NPY_MAGIC + struct.pack("<H", _NPY_HEADER_BYTES) + f"{header}\n".encode())
        self.stream.seek(0, os.SEEK_END)


_FORMATS = {".jsonl": _JsonLines, ".npy": _Npy}


def check_output(path: Path, inputs: Sequence[str]) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise WrongUsageError(f"the name of --output chooses the format, and must end in {' or '.join(_FORMATS)}")
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise WrongUsageError("--output must be a file, in a folder that exists")
    if path.exists() and any(file != "-" and path.samefile(file) for file in inputs):
        raise WrongUsageError("--output is also an input, and would replace it; choose another name")


@contextmanager
def writer_for(path: Path | None) -> Iterator[Writer]:
    """After a failure, `path` is as it was, and the vectors that were paid for are in a file beside it."""
    if path is None:
        yield _JsonLines(sys.stdout.buffer)
        return
    target = path.resolve()
    unfinished = target.with_name(f"{target.name}.{os.urandom(3).hex()}.partial")
    with unfinished.open("xb") as stream:
        writer = _FORMATS[path.suffix.lower()](stream)
        try:
            if target.exists():
                shutil.copymode(target, unfinished)
            yield writer
            stream.flush()
            os.fsync(stream.fileno())
        except BaseException:
            if writer.last:
                note(f"{path} was not written. {unfinished} has {counted(writer.count, 'vector')}, up to {writer.last}")
            else:
                unfinished.unlink()
            raise
    unfinished.replace(target)
