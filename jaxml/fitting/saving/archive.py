"""The container: a zip of one JSON manifest and NumPy arrays, written atomically."""

import contextlib
import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 1
_MANIFEST = "jaxml.json"

Where = str | os.PathLike[str]


def write(path: Where, kind: str, content: dict[str, Any], arrays: list[np.ndarray]) -> None:
    """Whatever happens, `path` holds either all that it held, or all of this."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"there is no folder {target.parent} in which to write {target.name}"
        )
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            with zipfile.ZipFile(file, "w") as archive:
                manifest = {
                    "format": FORMAT,
                    "kind": kind,
                    "arrays": len(arrays),
                    "content": content,
                }
                archive.writestr(_MANIFEST, json.dumps(manifest, indent=1, allow_nan=False))
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Where, kind: str) -> tuple[dict[str, Any], list[np.ndarray]]:
    with open(path, "rb") as file:
        with as_damage(path):
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
            version, found = int(manifest["format"]), manifest["kind"]
        if version > FORMAT:
            raise ValueError(
                f"{path} has the newer format {version}, and this jaxml reads up to {FORMAT}: "
                "upgrade it"
            )
        if found != kind:
            raise ValueError(f"{path} holds a {found}, not a {kind}")
        with as_damage(path):
            if (member := archive.testzip()) is not None:
                raise ValueError(f"{member} fails its checksum")
            members = (archive.open(f"{number}.npy") for number in range(manifest["arrays"]))
            return manifest["content"], [
                np.lib.format.read_array(member, allow_pickle=False) for member in members
            ]


@contextlib.contextmanager
def as_damage(path: Where) -> Iterator[None]:
    """Whatever goes wrong in reading a file, it is the file that is at fault."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or is no jaxml file: {type(error).__name__}: {error}"
        ) from error
