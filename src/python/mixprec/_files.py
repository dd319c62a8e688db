"""Writing files whole or not at all."""

import contextlib
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def drafts(folder: pathlib.Path, *names: str) -> Iterator[pathlib.Path]:
    """Gives a place to write these files. All of them then replace those in `folder`, or none."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        new, old = pathlib.Path(scratch, "new"), pathlib.Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        if taken := [name for name in names if (folder / name).is_dir()]:
            raise IsADirectoryError(f"{str(folder / taken[0])!r} is a folder")
        yield new
        try:
            for name in names:
                if (folder / name).exists():
                    shutil.copymode(folder / name, new / name)
                    if name != names[-1]:
                        (folder / name).replace(old / name)
                (new / name).replace(folder / name)
        finally:
            for name in names[:-1] if (new / names[-1]).exists() else ():
                if (old / name).exists():
                    (old / name).replace(folder / name)
                elif not (new / name).exists():
                    (folder / name).unlink(missing_ok=True)


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    """If that fails, an earlier file stays as it was."""
    file = pathlib.Path(path)
    if file.exists() and not file.is_file():  # Such as /dev/stdout.
        file.write_text(text, encoding="utf-8")
        return
    file = file.resolve()
    with drafts(file.parent, file.name) as folder:
        (folder / file.name).write_text(text, encoding="utf-8")
