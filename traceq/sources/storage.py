"""Local paths and fsspec URLs behind the same few questions."""

import glob
import os
import re
from pathlib import Path
from typing import Any, BinaryIO, cast

from traceq.errors import BadInput
from traceq.limits import MIB

_DRIVERS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs"}
_DRIVERS |= {"abfs": "adlfs", "http": "aiohttp", "https": "aiohttp", "hf": "huggingface_hub"}


def at(location: str) -> "Local | Remote":
    return Remote(location) if is_url(location) else Local(location)


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+]+://", location))


class Local:
    def __init__(self, location: str) -> None:
        self._location = location
        self._path = Path(location)

    def open(self) -> BinaryIO:
        return self._path.open("rb")

    def exists(self) -> bool:
        return self._path.exists()

    def is_directory(self) -> bool:
        return self._path.is_dir()

    def is_pipe(self) -> bool:
        return not self._path.is_file()

    def size(self) -> int:
        return self._path.stat().st_size

    def identity(self) -> str:
        status = self._path.stat()
        stamps = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return repr((str(self._path.resolve()), stamps))

    def matches(self) -> list[str]:
        return glob.glob(self._location, recursive=True)  # noqa: PTH207 (patterns may be absolute)

    def files_beside(self) -> list[str]:
        return [str(path) for path in self._path.parent.iterdir()]

    def files_below(self) -> list[str]:
        files, seen = [], {self._path.resolve()}
        refusals: list[OSError] = []
        tree = os.walk(self._path, onerror=refusals.append, followlinks=True)
        for root, directories, names in tree:
            for name in sorted(directories):
                target = Path(root, name).resolve()
                if name.startswith(".") or target in seen:
                    directories.remove(name)
                seen.add(target)
            paths = (Path(root, name) for name in names)
            files += [str(path) for path in paths if path.is_file() or not path.exists()]
        # A directory that cannot be listed is returned as a file, to be reported as unreadable.
        return files + [refusal.filename for refusal in refusals]


class Remote:
    def __init__(self, location: str) -> None:
        import fsspec

        self._scheme = location.partition("://")[0]
        try:
            self._system, self._path = fsspec.core.url_to_fs(location)
        except ImportError as error:
            driver = _DRIVERS.get(self._scheme)
            advice = f"Install it with: pip install {driver}" if driver else str(error)
            raise BadInput(f"reading {self._scheme}:// needs a driver. {advice}") from error
        except ValueError as error:
            raise BadInput(f"no driver knows {self._scheme}://. Check the URL.") from error

    def open(self) -> BinaryIO:
        return cast(BinaryIO, _RemoteFile(self._ask("open", "rb", block_size=4 * MIB)))

    def exists(self) -> bool:
        try:
            self._ask("info")  # fsspec's own exists() calls a refusal "missing".
        except FileNotFoundError:
            return False
        return True

    def is_directory(self) -> bool:
        return bool(self._ask("info")["type"] == "directory")

    def is_pipe(self) -> bool:
        return False

    def size(self) -> int:
        return int(self._ask("size") or 0)

    def identity(self) -> str:
        details = self._ask("info")
        marks = ("ETag", "etag", "generation", "LastModified", "mtime")
        if not any(details.get(mark) for mark in marks):
            raise OSError("the store does not say when a file changed")
        return repr((self._scheme, self._path, details["size"], list(map(details.get, marks))))

    def matches(self) -> list[str]:
        return self._urls(self._ask("glob"))

    def files_beside(self) -> list[str]:
        if self._scheme in ("http", "https"):  # Listing would follow the links of a page.
            return []
        return self._urls(_remotely(self._system.ls, self._path.rpartition("/")[0], detail=False))

    def files_below(self) -> list[str]:
        return [url for url in self._urls(self._ask("find")) if not url.endswith("/")]

    def _ask(self, question: str, *arguments: Any, **options: Any) -> Any:
        return _remotely(getattr(self._system, question), self._path, *arguments, **options)

    def _urls(self, paths: list[str]) -> list[str]:
        return [path if "://" in path else f"{self._scheme}://{path}" for path in paths]


class _RemoteFile:
    def __init__(self, file: Any) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> "_RemoteFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self, size: int = -1) -> Any:
        return _remotely(self._file.read, size)


def _remotely(call: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return call(*arguments, **options)
    except OSError:
        raise
    except Exception as error:  # Each driver has its own classes for credentials and networks.
        raise OSError(f"{type(error).__name__}: {error}") from error
