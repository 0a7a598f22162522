import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pooch
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxml import datasets, fit, losses
from jaxml.__main__ import main
from tests.helpers import linear

PIXELS = np.random.default_rng(0).integers(256, size=(5, 784), dtype=np.uint8)
IMAGES = struct.pack(">4I", 2051, 5, 28, 28) + PIXELS.tobytes()
LABELS = struct.pack(">2I", 2049, 5) + bytes([3, 1, 4, 1, 5])
FILES = {name: IMAGES if "images" in name else LABELS for name in datasets._CHECKSUMS}


def write(folder, spelling="-idx", suffix=""):
    folder.mkdir(exist_ok=True)
    for name, content in FILES.items():
        path = folder / (name.replace("-idx", spelling) + suffix)
        path.write_bytes(gzip.compress(content) if suffix else content)
    return folder


def assert_is_the_sample(loaded):
    for X, y in loaded[:2], loaded[2:]:
        assert X.dtype == np.float32
        assert_allclose(X, PIXELS / 255, rtol=1e-7)
        assert_array_equal(y, [3, 1, 4, 1, 5])


@pytest.mark.parametrize("spelling", ["-idx", ".idx"])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_folder_is_read(tmp_path, spelling, suffix):
    assert_is_the_sample(datasets.mnist(str(write(tmp_path, spelling, suffix))))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t10k-images-idx3-ubyte", IMAGES[:-1]),
        ("t10k-images-idx3-ubyte", b""),
        ("t10k-images-idx3-ubyte", LABELS),
        ("t10k-images-idx3-ubyte.gz", gzip.compress(IMAGES, mtime=0)[:-20]),
        ("t10k-images-idx3-ubyte.gz", b"<html>Not found</html>"),
        ("train-labels-idx1-ubyte", struct.pack(">2I", 2049, 1) + b"\1"),
        ("train-labels-idx1-ubyte", LABELS[:-1] + b"\x0a"),
    ],
    ids=["short", "empty", "labels", "short gzip", "html", "too few", "no digit"],
)
def test_a_bad_file_is_named(tmp_path, name, content):
    write(tmp_path, suffix=".gz")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        datasets.mnist(tmp_path)


def test_a_missing_file_is_named_on_the_command_line(tmp_path):
    with pytest.raises(SystemExit, match="has no train-images-idx3-ubyte"):
        main(["mnist", "--data-dir", str(tmp_path)])


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder behind a local mirror. A mirror that has nothing comes before it."""
    folder = write(tmp_path / "mirror", suffix=".gz")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        root = f"http://127.0.0.1:{server.server_port}"
        sums = {
            n: "md5:" + hashlib.md5((folder / f"{n}.gz").read_bytes()).hexdigest() for n in FILES
        }
        monkeypatch.setattr(datasets, "_MIRRORS", (f"{root}/none/", f"{root}/mirror/"))
        monkeypatch.setattr(datasets, "_CHECKSUMS", sums)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_download_happens_once(served):
    assert_is_the_sample(datasets.mnist())
    for path in served.iterdir():
        path.unlink()
    assert_is_the_sample(datasets.mnist())


def test_a_download_with_a_wrong_checksum_is_refused(served):
    (served / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(LABELS[:-1] + b"\0"))
    with pytest.raises(OSError, match=r"(?s)t10k-labels-idx1-ubyte\.gz.*MD5"):
        datasets.mnist()


@pytest.mark.slow
def test_mnist_reaches_the_published_optima(data_dir):
    X, y, X_test, y_test = datasets.mnist(data_dir / "mnist")
    assert (X.shape, X_test.shape, X.min(), X.max()) == ((60000, 784), (10000, 784), 0, 1)
    softmax = fit(linear(losses.Softmax(), 1.0), X, y)
    assert_allclose(softmax.value, 13927.06171, rtol=1e-6)
    assert_allclose(np.mean(softmax.predict(X_test) == y_test), 0.9256, atol=2.5e-4)
    assert softmax.steps < 40
    assert_allclose(fit(linear(losses.Logistic(), 1.0), X, y % 2).value, 14990.0374, rtol=1e-6)
