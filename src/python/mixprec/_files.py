"""Writing a file whole or not at all."""

import os
import pathlib
import shutil
import tempfile


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    """If that fails, an earlier file stays as it was."""
    file = pathlib.Path(path)
    if file.exists() and not file.is_file():  # Such as /dev/stdout.
        file.write_text(text, encoding="utf-8")
        return
    file = file.resolve()
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = pathlib.Path(folder, file.name)
        draft.write_text(text, encoding="utf-8")
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
