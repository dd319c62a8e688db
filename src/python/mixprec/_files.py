"""Writing files whole or not at all."""

import contextlib
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator


@contextlib.contextmanager
def drafts(folder: pathlib.Path, last: str, stale: Iterable[str] = ()) -> Iterator[pathlib.Path]:
    """Gives a place to write files, one of which is named `last`.

    Then all of them replace those in `folder`, and the `stale` ones go. If anything fails, the
    folder is left as it was.
    """
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        new, old = pathlib.Path(scratch, "new"), pathlib.Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        yield new
        written = {path.name for path in new.iterdir()}
        others = sorted({*written, *stale} - {last})
        if taken := [name for name in written if (folder / name).is_dir() > (new / name).is_dir()]:
            raise IsADirectoryError(f"{str(folder / taken[0])!r} is a folder")
        try:
            for name in (*others, last):
                if name in written and (folder / name).exists():
                    shutil.copymode(folder / name, new / name)
                if name != last and os.path.lexists(folder / name):
                    (folder / name).replace(old / name)
                if name in written:
                    (new / name).replace(folder / name)
        finally:
            for name in others if (new / last).exists() else ():
                if name in written and not (new / name).exists():
                    os.replace(folder / name, new / name)
                if os.path.lexists(old / name):
                    os.replace(old / name, folder / name)


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    """If that fails, an earlier file stays as it was."""
    file = pathlib.Path(path)
    if file.exists() and not file.is_file():  # Such as /dev/stdout.
        file.write_text(text, encoding="utf-8")
        return
    file = file.resolve()
    with drafts(file.parent, file.name) as folder:
        (folder / file.name).write_text(text, encoding="utf-8")
