"""Write files whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fem_relu.errors import InputError


def prepare_folder(folder: Path) -> None:
    """Make the folder, and find out now, before any long work, whether it can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write in the folder {folder}: {error.strerror}") from None


@contextmanager
def written_whole(target: Path) -> Iterator[Path]:
    """A path of the same name to write to. It, and any file put beside it, then moves into place.

    If the writing fails or is interrupted, what was at `target` stays as it was.
    """
    prepare_folder(target.parent)
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder")
    with named_on_failure(str(target)), drafts_in(target.parent) as folder:
        draft = folder / target.name
        yield draft
        # The main file goes last, so that it never names a companion that is not there yet.
        for path in sorted(folder.iterdir(), key=lambda path: path == draft):
            os.replace(path, target.with_name(path.name))


def write_bytes(content: bytes, target: Path) -> None:
    with written_whole(target) as draft:
        draft.write_bytes(content)


@contextmanager
def drafts_in(folder: Path) -> Iterator[Path]:
    """A hidden folder on the same disk, which goes away with all that is left in it."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as drafts:
        yield Path(drafts)


@contextmanager
def named_on_failure(what: str) -> Iterator[None]:
    """Say what could not be written, rather than name its draft."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise OSError(f"cannot write {what}: {cause}") from None
