"""The files of MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf)."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np

from cfperf.io.limits import require_memory
from cfperf.io.variable import FileError, translate_read_errors
from cfperf.problem.validation import validate_choice

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
#: The address, and the checksum of each of `FILES` in gzip form.
SOURCES = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "md5:9fb629c4189551a2d022fa330f9573f3",
            "md5:ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "md5:25c81989df183df01b3e8a0aad5dffbe",
            "md5:bef4ecab320f06d8554ea6380940ec79",
            "md5:bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}
_UNSIGNED_BYTES = b"\x00\x00\x08"


def download(name: str) -> Path:
    """Return the directory of the data set in the user's cache, or under $CFPERF_CACHE."""
    import pooch

    name = validate_choice("dataset", name, SOURCES)
    base_url, checksums = SOURCES[name]
    registry = {f"{file}.gz": checksum for file, checksum in zip(FILES, checksums, strict=True)}
    root = pooch.create(pooch.os_cache("cfperf"), base_url, env="CFPERF_CACHE").abspath
    store = pooch.create(root / name, base_url, registry=registry)
    for file in registry:
        try:
            store.fetch(file)
        except (OSError, ValueError) as error:
            raise OSError(
                f"cannot download {base_url}{file}; give a directory with the four files as the "
                f"setting data. The cause: {error}"
            ) from error
    return root / name


def read_directory(directory: Path) -> list[np.ndarray]:
    """The arrays of `FILES`, each of which may be in gzip form."""
    arrays = []
    for name in FILES:
        paths = [path for path in (directory / name, directory / f"{name}.gz") if path.is_file()]
        if not paths:
            raise FileError(f"{directory} has no file {name} or {name}.gz")
        arrays.append(read_idx(paths[0]))
    return arrays


def read_idx(path: Path) -> np.ndarray:
    with (
        translate_read_errors(path),
        gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file,
    ):
        if file.read(3) != _UNSIGNED_BYTES:
            raise FileError(f"{path} is not an IDX file of unsigned bytes")
        rank = file.read(1)[0]
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        require_memory(size := math.prod(shape), f"{path}, of shape {shape},")
        if len(content := file.read(size + 1)) != size:
            raise FileError(f"{path} does not hold the {size} bytes that its header announces")
    return np.frombuffer(content, np.uint8).reshape(shape)
