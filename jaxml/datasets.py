"""Public data sets."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np

__all__ = ["mnist"]

_MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
_CHECKSUMS = {
    "train-images-idx3-ubyte": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def mnist(
    data_dir: str | os.PathLike[str] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """MNIST (LeCun, Cortes and Burges) as `X_train, y_train, X_test, y_test`.

    X is float32 in [0, 1], with 784 columns. `data_dir` is a folder with the four IDX files,
    gzipped or not. Without it they are downloaded once, into the user's cache folder.
    """
    paths = [
        _download(name) if data_dir is None else _find(Path(data_dir).expanduser(), name)
        for name in _CHECKSUMS
    ]
    return *_read_pair(*paths[:2]), *_read_pair(*paths[2:])


def _find(folder: Path, name: str) -> Path:
    for spelling in name, name.replace("-idx", ".idx"):
        for path in folder / spelling, folder / f"{spelling}.gz":
            if path.is_file():
                return path
    raise FileNotFoundError(f"{folder} has no {name}, gzipped or not")


def _download(name: str) -> Path:
    import pooch  # slow to import, and rarely needed

    failures = []
    for mirror in _MIRRORS:
        url, cache = f"{mirror}{name}.gz", pooch.os_cache("jaxml")
        try:
            return Path(pooch.retrieve(url, _CHECKSUMS[name], f"{name}.gz", cache))
        except (OSError, ValueError) as error:
            failures.append(f"{url}: {error}")
    raise OSError(
        f"could not download {name}.gz; give a folder that holds MNIST instead.\n"
        + "\n".join(failures)
    )


def _read_pair(image_path: Path, label_path: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = _read_idx(image_path, (28, 28)), _read_idx(label_path, ())
    if len(images) != len(labels):
        raise ValueError(
            f"{image_path} has {len(images)} images, but {label_path} has {len(labels)} labels"
        )
    if (labels > 9).any():
        raise ValueError(f"{label_path} has the label {labels.max()}, which is no digit")
    return np.divide(images.reshape(-1, 784), 255, dtype=np.float32), labels.astype(np.int64)


def _read_idx(path: Path, item: tuple[int, ...]) -> np.ndarray:
    """An IDX file is a magic number and the sizes, as big-endian integers, and then the bytes."""
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if path.suffix == ".gz" else content
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or is no gzip file: {error}") from None
    start = 4 * (2 + len(item))
    magic, count, *sizes = np.frombuffer(content[:start].ljust(start, b"\0"), ">u4").tolist()
    if (magic, tuple(sizes)) != (0x801 + len(item), item):
        raise ValueError(f"{path} is not an IDX file of MNIST {'images' if item else 'labels'}")
    expected = start + count * math.prod(item)
    if len(content) != expected:
        raise ValueError(f"{path} is truncated or damaged: {len(content)} bytes, not {expected}")
    return np.frombuffer(content, np.uint8, offset=start).reshape(count, *item)
