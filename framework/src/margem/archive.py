"""The container of model files and checkpoints: a zip of JSON and `.npy`, with no pickle."""

import contextlib
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from margem import files, limits
from margem.errors import MargemError, ModelFileError

FORMAT_VERSION = 2
_INDEX = "margem.json"


def write(path: str | os.PathLike[str], kind: str, content: Mapping[str, Any]) -> None:
    """Write content whole or not at all."""
    arrays: list[np.ndarray] = []
    index = {"kind": kind, "format": FORMAT_VERSION, "content": _encode(content, arrays)}
    with files.replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as bundle:
        for number, array in enumerate(arrays):
            entry = zipfile.ZipInfo(f"{number}.npy")
            if _compresses(array):
                entry.compress_type, entry.compress_level = zipfile.ZIP_DEFLATED, 1
            with bundle.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        index["checksum"] = _checksum(index["content"], bundle)
        bundle.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index), zipfile.ZIP_DEFLATED, 1)


@contextlib.contextmanager
def reading(path: str | os.PathLike[str], kind: str) -> Iterator[dict[str, Any]]:
    """Yield a file's content. Any failure to read it or to make sense of it is one error."""
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as bundle:
                index = _index(bundle, kind)
                yield _decode(index["content"], bundle)
                # This comes last, since the reader's own errors say more.
                if index["checksum"] != _checksum(index["content"], bundle):
                    raise ValueError("it was changed after it was saved")
        except MargemError as error:
            raise type(error)(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
        except Exception as error:
            raise ModelFileError(
                f"{path} is damaged or is not a margem {kind} ({error}). "
                "Restore it from a copy, or train again."
            ) from error


def _compresses(array: np.ndarray) -> bool:
    """Judge from a sample. Dense weights do not compress, and trying would be slow."""
    sample = array.flat[array.size // 2 : array.size // 2 + 2048].tobytes()
    return len(zlib.compress(sample, 1)) < len(sample) / 2


def _index(bundle: zipfile.ZipFile, kind: str) -> Any:
    unpacked = sum(member.file_size for member in bundle.infolist())
    if unpacked > limits.MODEL_BYTES or bundle.getinfo(_INDEX).file_size > limits.MODEL_JSON_BYTES:
        raise ModelFileError(f"it unpacks to {unpacked:,} bytes, which is over the limit")
    index = json.loads(bundle.read(_INDEX))
    if index["kind"] != kind:
        raise ModelFileError(f"this is a {index['kind']}, not a {kind}")
    if index["format"] not in range(1, FORMAT_VERSION + 1):
        raise ModelFileError(
            f"it has format {index['format']}, and this margem reads up to {FORMAT_VERSION}. "
            "Upgrade margem."
        )
    return index


def _checksum(content: Any, bundle: zipfile.ZipFile) -> int:
    """Tie the members together. The zip checks each alone, which misses one that was replaced."""
    arrays = {item.filename: item.CRC for item in bundle.infolist() if item.filename != _INDEX}
    return zlib.crc32(json.dumps([content, arrays], sort_keys=True).encode())


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Make a value JSON. What JSON lacks becomes an object with one key that starts with $."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, list):
        return [item if type(item) is str else _encode(item, arrays) for item in value]
    if isinstance(value, range | Set):
        return _encode(list(value) if isinstance(value, range) else sorted(value, key=repr), arrays)
    if isinstance(value, tuple):
        return {"$tuple": _encode(list(value), arrays)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encode(item, arrays) for key, item in value.items()}
        return {"$dict": _encode([list(value), list(value.values())], arrays)}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"$objects": [value.shape, _encode(value.ravel().tolist(), arrays)]}
    if isinstance(value, np.ndarray) and value.dtype == float and value.size > 2**16:
        places = np.flatnonzero(value.view(np.int64) != 0)  # By bits, so that -0.0 survives.
        if 4 * len(places) < value.size:
            arrays += [places, value.ravel()[places]]
            return {"$sparse": [value.shape, len(arrays) - 2, len(arrays) - 1]}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if hasattr(value, "tocsr"):
        rows = value.tocsr()
        return {"$csr": [rows.shape, _encode([rows.data, rows.indices, rows.indptr], arrays)]}
    raise ModelFileError(
        f"a model file cannot hold {value!r:.60}; use numbers, text, lists, dicts and arrays"
    )


def _decode(value: Any, bundle: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [item if type(item) is str else _decode(item, bundle) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"$float": text}:
            return float(text)
        case {"$tuple": items}:
            return tuple(_decode(items, bundle))
        case {"$dict": pairs}:
            return dict(zip(*_decode(pairs, bundle), strict=True))
        case {"$objects": [shape, items]}:
            return np.fromiter(_decode(items, bundle), object).reshape(shape)
        case {"$array": number}:
            return _array(bundle, f"{number}.npy")
        case {"$sparse": [shape, places, values]}:
            limits.check(8 * math.prod(shape), limits.MODEL_BYTES, "bytes in an array", "")
            array = np.zeros(shape)
            array.put(_array(bundle, f"{places}.npy"), _array(bundle, f"{values}.npy"))
            return array
        case {"$csr": [shape, parts]}:
            from scipy.sparse import csr_matrix

            matrix = csr_matrix(tuple(_decode(parts, bundle)), shape=tuple(shape))
            matrix.check_format(full_check=True)
            return matrix
    return {key: _decode(item, bundle) for key, item in value.items()}


def _array(bundle: zipfile.ZipFile, name: str) -> np.ndarray:
    """Read an array, once its header has been held against the member's real size."""
    with bundle.open(name) as member:
        first = np.lib.format.read_magic(member) == (1, 0)
        header = (
            np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = header(member)
        if math.prod(shape) * dtype.itemsize != bundle.getinfo(name).file_size - member.tell():
            raise ValueError(f"{name} is not the size that it declares")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
