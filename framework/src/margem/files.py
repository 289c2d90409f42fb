"""Read text within the size limit, and write files whole or not at all."""

import bz2
import codecs
import contextlib
import gzip
import hashlib
import lzma
import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from margem import limits
from margem.errors import InputError

type PathLike = str | os.PathLike[str]

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix(path: PathLike) -> str:
    """Return the format's suffix in lower case, looking past that of any compression."""
    name = Path(Path(path).name.lower())
    return (Path(name.stem) if name.suffix in _OPENERS else name).suffix


def read_bytes(path: PathLike) -> bytes:
    """Read a whole file, decompressed if its name says so."""
    what, remedy = f"bytes in {path}", "Split the file."
    limits.check(stored := os.path.getsize(path), limits.FILE_BYTES, what, remedy)
    blocks, size = list[bytes](), 0
    try:
        with _opener(path)(path, "rb") as stream:
            while block := stream.read(max(stored, 2**20) if not blocks else 2**24):
                blocks.append(block)
                size += len(block)
                limits.check(size, limits.FILE_BYTES, what, remedy)
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {reason}") from error
    return b"".join(blocks)


def read_text(path: PathLike) -> str:
    """Read UTF-8 text, decompressed if its name says so, with every line ending as `\\n`."""
    return read_utf8(path).decode()


def read_utf8(path: PathLike) -> bytes:
    """Do as `read_text`, but leave the checked text as bytes, for a parser that takes them."""
    content = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    place = content.find(b"\0")  # UTF-16 without its mark is otherwise valid UTF-8.
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError as error:
        place = error.start
    if place >= 0:
        line = content.count(b"\n", 0, place) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save it with that encoding")
    return content


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, compressed if its name says so."""
    with writing(path) as stream:
        stream.write(text.encode())


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[Any]:
    """Yield a binary stream to a file that is written whole, and compressed if its name says so."""
    with replacing(path) as temporary, open(temporary, "wb") as stream:
        if (opener := _opener(path)) is open:
            yield stream
            return
        # Left to itself, gzip records the temporary name and the time.
        zipped = opener is gzip.open
        with gzip.GzipFile("", "wb", 6, stream, 0) if zipped else opener(stream, "wb") as packed:
            yield packed


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and move it over `path` on success."""
    check_output(path)
    number = descriptor(path)
    if number is not None or (Path(path).exists() and not Path(path).is_file()):
        with tempfile.TemporaryDirectory() as folder:  # A stream is added to, never replaced.
            yield (temporary := Path(folder, Path(path).name))
            sink = path if number is None else os.dup(number)
            with open(sink, "wb") as stream, open(temporary, "rb") as content:
                shutil.copyfileobj(content, stream)
        return
    target = Path(path).resolve()
    temporary = target.with_name(_hidden(target, secrets.token_hex(4)) + target.name[-48:])
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with open(temporary, "rb+") as stream:
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)


def remove(path: PathLike) -> None:
    """Delete a file, and any temporary one that a killed `replacing` left beside it."""
    target = Path(path).resolve()
    for leftover in target.parent.glob(_hidden(target, "[0-9a-f]" * 8) + "*"):
        leftover.unlink(missing_ok=True)
    Path(path).unlink(missing_ok=True)


def check_output(path: PathLike, *inputs: PathLike) -> None:
    """Refuse, before any work is done, an output that has no folder or is one of the inputs."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.is_file() and any(Path(p).exists() and target.samefile(p) for p in inputs):
        raise InputError(f"{path} is both an input and the output; name another output")


def descriptor(path: PathLike) -> int | None:
    """Return the open file descriptor that a name such as /dev/stdout stands for, if any."""
    name = os.path.abspath(path)
    found = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(found[1]) if found else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _hidden(target: Path, tag: str) -> str:
    """Start a temporary name. It holds a hash of the target's, which may be too long to hold."""
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.{tag}."


def _opener(path: PathLike) -> Callable[..., Any]:
    return _OPENERS.get(Path(path).suffix.lower(), open)
