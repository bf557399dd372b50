"""Random access to an archive that can be read only from its start: compressed, or on the web.

It is copied to a nameless temporary file. A tar is copied as far as it is needed, in blocks that
are each compressed, so that the copy takes about as much room as a compressed archive.
"""

import contextlib
import mmap
import os
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Generator
from functools import lru_cache
from typing import IO, cast

from isal import isal_zlib

from traceq.base import limits, system
from traceq.sources.layers import unwrap
from traceq.sources.source import Member, Source

_BLOCK_BYTES = 128 * 1024


class Unavailable(Exception):
    """The copy cannot be extended, so the archive has to be read from its start."""


class Spool:
    def __init__(self, archive: Source) -> None:
        self._lock = threading.Lock()
        self._chunks = unwrap(stored := archive.stored_chunks(), [])
        weakref.finalize(self, _close, stored)
        self._file: int | None = None
        self._is_broken = False
        # Where each block begins, in the tar and in the copy. The last entries are the ends.
        self._starts, self._offsets = [0], [0]

    def read(self, position: int, most: int) -> bytes:
        """Some of the bytes at `position`, and none past the end of the tar."""
        with self._lock:
            while position >= self._starts[-1]:
                if not self._extend():
                    return b""
            block = bisect_right(self._starts, position) - 1
            begin, end = self._offsets[block : block + 2]
            assert self._file is not None
            packed = system.read_at(self._file, end - begin, begin)
        data = isal_zlib.decompress(packed)
        within = position - self._starts[block]
        return data[within : within + most]

    def _extend(self) -> bool:
        if self._is_broken:
            raise Unavailable
        # After any failure or interruption the stream has lost its place, so the copy ends here.
        self._is_broken = True
        try:
            chunk = next(self._chunks, None)
            for start in range(0, len(chunk or b""), _BLOCK_BYTES):
                assert chunk
                self._append(chunk[start : start + _BLOCK_BYTES])
        except OSError as error:
            raise Unavailable from error
        self._is_broken = False
        return chunk is not None

    def _append(self, block: bytes) -> None:
        if self._file is None:
            with tempfile.TemporaryFile() as file:
                self._file = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._file)
        packed = isal_zlib.compress(block, 1)
        if os.write(self._file, packed) < len(packed):
            raise Unavailable
        self._offsets.append(self._offsets[-1] + len(packed))
        self._starts.append(self._starts[-1] + len(block))


def _close(stream: Generator[bytes, None, None]) -> None:
    """This cannot wait until Python unloads its modules, since a driver needs its own."""
    with contextlib.suppress(ValueError):  # After Ctrl-C, a thread may still be reading it.
        stream.close()


def whole(archive: Source, listing: str) -> IO[bytes]:
    """A zip, opened with a position of its own. It is copied once for all its members."""
    copy = _recent_copy(archive, listing)
    return cast(IO[bytes], _Mapped(copy.file.fileno(), 0, access=mmap.ACCESS_READ))


class _Copy:
    def __init__(self, archive: Source) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the copy)
        weakref.finalize(self, self.file.close)
        self.file.writelines(unwrap(archive.stored_chunks(), []))
        self.file.flush()


@lru_cache(maxsize=limits.ARCHIVE_LAYERS)
def _recent_copy(archive: Source, listing: str) -> _Copy:
    return _Copy(archive)


class _Mapped(mmap.mmap):
    def seekable(self) -> bool:
        return True


def of(member: Member) -> Spool:
    version = member.listing
    with contextlib.suppress(OSError):
        version += member.archive.identity()
    return _recent(member.archive, version, os.getpid())


@lru_cache(maxsize=limits.ARCHIVE_LAYERS)
def _recent(archive: Source, version: str, process: int) -> Spool:
    """A forked child must not write to its parent's file, so the process is part of the key."""
    return Spool(archive)
