"""Opening compressed files without believing the sizes that they declare."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from typing import IO, Any

ALWAYS_ALLOWED = 2**27  # bytes
LARGEST_RATIO = 500  # only long runs of one value shrink so far
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class ArchiveError(OSError):
    """The message completes "Cannot read FILE: "."""


def require_credible(unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_ALLOWED, LARGEST_RATIO * packed):
        raise ArchiveError(
            f"{packed:,} of its bytes would unpack to {unpacked:,}, which no study's data do. "
            "Get a fresh copy."
        )


def opened_zip(file: IO[bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    require_credible(sum(x.file_size for x in archive.infolist()), file.seek(0, os.SEEK_END))
    return archive


def member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than its declared size is unpacked, as ``archive.read`` would for a moment."""
    with archive.open(name) as file:
        return file.read(archive.getinfo(name).file_size + 1)


def unpacked(content: bytes) -> bytes:
    """The content of a gzip, bzip2 or xz stream; any other as it is."""
    opener = next((x for start, x in _OPENERS.items() if content.startswith(start)), None)
    if opener is None:
        return content
    whole = io.BytesIO()
    try:
        with opener(source := io.BytesIO(content)) as file:
            while whole.write(file.read(2**20)):
                require_credible(whole.tell(), source.tell())
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise ArchiveError("it is damaged or cut short. Get a fresh copy.") from error
    return whole.getvalue()
