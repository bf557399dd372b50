"""Which files belong together: JAX writes one capture as two or three files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from traceq.sources import sniff
from traceq.sources.source import Source

_JAX_FILE = re.compile(r"(?P<host>.*)\.(?:xplane\.pb|trace\.json)|perfetto_trace\.json", re.I)
_RANK_IN_NAME = re.compile(
    r"(?:(?<![a-z])rank[-_=]?|^worker_?|^profile_(?=\d+\.json))(\d{1,6})(?!\d)", re.I
)
_RANK_IN_HOST = re.compile(r"(?:-w-|(?:worker|host|node|process)[-_]?)(\d{1,6})(?:\.|$)", re.I)
_RANK_FOLDER = re.compile(r"(?:rank|process)[-_=]?(\d{1,6})", re.I)


@dataclass(frozen=True)
class Input:
    """One trace to read."""

    source: Source
    format: str
    # Other copies of the same capture, which are read instead if they are in better shape.
    copies: tuple["Input", ...] = ()
    # Files beside it that may serve as evidence.
    siblings: tuple[Source, ...] = ()
    complaint: str = ""


@dataclass(frozen=True)
class Found:
    source: Source
    sniffed: sniff.Sniffed

    def as_input(self, siblings: Sequence[Source] = (), copies: Sequence[Input] = ()) -> Input:
        sniffed = self.sniffed
        return Input(self.source, sniffed.format, tuple(copies), tuple(siblings), sniffed.complaint)


def jax_host(source: Source) -> str | None:
    match = _JAX_FILE.match(source.name)
    return match["host"] if match and not source.name.lower().count(".pt.trace.") else None


def rank_from_name(source: Source, producer: str) -> int | None:
    """From the file's name, a JAX host's name, or a directory named for the rank."""
    match = _RANK_IN_NAME.search(source.name)
    if not match and producer == "jax":
        match = _RANK_IN_HOST.search(jax_host(source) or "")
    if not match and producer == sniff.FLIGHT:  # PyTorch puts the rank after any prefix.
        match = re.search(r"(?<!\d)(\d{1,6})(?:\.[a-z]+)*$", source.name)
    return int(match[1]) if match else rank_from_folder(source)


def rank_from_folder(source: Source) -> int | None:
    folders = reversed(source.folder.split("/")[-5:])
    match = next(filter(None, map(_RANK_FOLDER.fullmatch, folders)), None)
    return int(match[1]) if match else None


def is_xspace_name(source: Source) -> bool:
    return ".xplane.pb" in source.name.lower()


def is_uftrace_note(source: Source) -> bool:
    """The saved output of `uftrace info`, or the standard error of `uftrace record`."""
    return bool(re.search(r"(^|[._-])(info|stderr)(\.txt)?$", source.name))


def is_evidence_for(found: Found, other: Source) -> bool:
    """Whether `other` is worth opening. Its content must still show it to be the same capture."""
    if other.name == found.source.name or found.sniffed.format == sniff.FOREIGN:
        return False
    if is_uftrace_note(other):
        stem = re.sub(r"[._-]?(info|stderr)(\.txt)?$", "", other.name)
        is_its_own = stem in (
            found.source.name.partition(".json")[0],
            found.source.name,
            "",
            "uftrace",
        )
        return is_its_own and found.sniffed.format == sniff.CHROME_JSON
    host, other_host = jax_host(found.source), jax_host(other)
    if host and other_host and host != other_host:
        return False
    if is_xspace_name(found.source) or found.sniffed.format == sniff.XSPACE:
        return bool(_JAX_FILE.match(other.name)) and not is_xspace_name(other)
    return is_xspace_name(other)


def group_captures(traces: list[Found], everything: list[Source]) -> list[Input]:
    folders: dict[str, list[Source]] = defaultdict(list)
    for source in everything:
        if _JAX_FILE.match(source.name) or is_uftrace_note(source):
            folders[source.folder].append(source)

    captures: dict[tuple[str, str], list[Found]] = defaultdict(list)
    for found in traces:
        source = found.source
        captures[source.folder, _capture_name(source, folders[source.folder])].append(found)

    inputs = []
    for (folder, _), files in captures.items():
        files.sort(key=lambda found: (not is_xspace_name(found.source), not jax_host(found.source)))
        siblings = [
            [other for other in folders[folder] if is_evidence_for(found, other)] for found in files
        ]
        copies = list(map(Found.as_input, files[1:], siblings[1:]))
        inputs.append(files[0].as_input(siblings[0], copies))
    return inputs


def _capture_name(source: Source, jax_files: list[Source]) -> str:
    """The host of a JAX capture, or else the file's own name."""
    if not _JAX_FILE.match(source.name) or ".pt.trace." in source.name.lower():
        return source.name
    if host := jax_host(source):
        beside = (other for other in jax_files if jax_host(other) == host)
        is_jax = any(map(is_xspace_name, beside)) or any(
            other.name.startswith("perfetto_trace.") for other in jax_files
        )
        return host if is_jax else source.name
    # perfetto_trace.json.gz repeats one host's JSON, and does not say whose.
    return min(filter(None, map(jax_host, jax_files)), default=source.name)
