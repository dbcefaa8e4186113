"""Inputs that are local paths, or `hf://` addresses on the Hugging Face hub."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter, ValidationInfo

from seamline.errors import SetupError
from seamline.settings import RunPath
from seamline.storage import write_atomically

PIN_DIRECTORY = "state/hub_revisions"  # in the run directory: one file per repository and revision
_COMMIT = re.compile(r"[0-9a-f]{40}")
_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@([\w.-]+))?/+(.+?)/*", re.IGNORECASE)


@dataclass(frozen=True)
class HubPath:
    repository: str
    revision: str | None
    path: str
    run_directory: Path | None = field(default=None, compare=False)

    def __truediv__(self, name: str) -> HubPath:
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return f"hf://{self.repository}{f'@{self.revision}' if self.revision else ''}/{self.path}"


def _parse_source(value: Any, info: ValidationInfo) -> Path | HubPath:
    if not re.match(r"\w+://", str(value)):
        return TypeAdapter(RunPath).validate_python(value, context=info.context)
    if not (match := _ADDRESS.fullmatch(str(value))):
        raise ValueError(f"'{value}' is neither a path nor an address such as hf://owner/repository/file")
    return HubPath(match[1], match[2], match[3], (info.context or {}).get("base_directory"))


Source = Annotated[Path | HubPath, PlainValidator(_parse_source)]
"""A setting that holds a path relative to the run directory, or `hf://owner/repository[@revision]/path`."""


def fetch_local_path(source: Path | HubPath) -> Path:
    """Return the local path of `source`, downloading it if the hub's cache lacks it.

    The first file of a repository pins the commit for the run. Every later file, in every job, comes from that
    commit, so a branch that moves on the hub or in a shared cache changes nothing. A cached file needs no network.
    """
    if isinstance(source, Path):
        return source
    pin_path = _get_pin_path(source)
    commit = _read_pinned_commit(pin_path) if pin_path else None
    path = _download_file(source, commit or source.revision, pin_path if commit else None)
    if pin_path and not commit:
        # The cache stores a file as snapshots/<commit>/<path in the repository>.
        _write_pinned_commit(pin_path, path.parents[len(PurePosixPath(source.path).parts) - 1].name)
    return path


def _get_pin_path(source: HubPath) -> Path | None:
    """The file that holds the run's commit of `source`, or None if the setting belongs to no run directory."""
    if source.run_directory is None or not (source.run_directory / "run.yaml").is_file():
        return None
    name = f"{source.repository.replace('/', '--')}@{source.revision or 'main'}"
    return source.run_directory / PIN_DIRECTORY / name


def _read_pinned_commit(pin_path: Path) -> str | None:
    if not pin_path.exists():
        return None
    commit = pin_path.read_text(errors="replace").strip()
    if not _COMMIT.fullmatch(commit):
        raise SetupError(
            f"{pin_path} holds {commit[:60]!r}, which is not a commit hash of 40 hexadecimal digits.",
            "Restore the file, or delete it to pin the revision that the hub's cache holds now.",
        )
    return commit


def _write_pinned_commit(pin_path: Path, commit: str) -> None:
    try:
        pin_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(pin_path) as temporary_path:
            temporary_path.write_text(f"{commit}\n")
    except OSError as error:
        raise SetupError(
            f"Cannot record the hub revision {commit} in {pin_path}: {error.strerror}.",
            "Check the run directory's permissions and free space.",
        ) from None


def _download_file(source: HubPath, revision: str | None, pin_path: Path | None) -> Path:
    """Return the cached `source` at `revision`. `pin_path`, if `revision` is pinned, is named in errors."""
    import huggingface_hub as hub
    from huggingface_hub.errors import RemoteEntryNotFoundError, RevisionNotFoundError

    file = source.repository, source.path
    try:
        cached = hub.try_to_load_from_cache(*file, revision=revision)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(*file, revision=revision))
    except Exception as error:  # the hub client, its HTTP library and hf_xet share no narrower base class
        reason = re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".") or type(error).__name__
        if pin_path and isinstance(error, RemoteEntryNotFoundError | RevisionNotFoundError):
            raise SetupError(
                f"Cannot download {source}: it is missing from commit {revision}, which {pin_path} pins.",
                "Check the address. To use another commit, write hf://owner/repository@commit/path.",
            ) from None
        raise SetupError(
            f"Cannot download {source}: {reason}.",
            "Check the address and the connection, and try again: complete files stay in the cache. If this node "
            "is offline, run `seamline check` on one that is not, with HF_HOME on storage that both see.",
        ) from None
