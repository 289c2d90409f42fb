"""Walk an XML file, with line numbers and without namespaces."""

from collections.abc import Callable
from pathlib import Path
from xml.parsers import expat

from margem import InputError, files

Opened = Callable[[str, dict[str, str], int], None]
"""Called with a tag, its attributes and its line."""
Closed = Callable[[str, str], None]
"""Called with a tag and the text since the last opening tag."""


def walk(path: Path, opened: Opened, closed: Closed) -> None:
    parser, text = expat.ParserCreate(), list[str]()

    def start(tag: str, attributes: dict[str, str]) -> None:
        text.clear()
        opened(tag.rpartition(":")[2], attributes, parser.CurrentLineNumber)

    def entity(*_: object) -> None:
        raise InputError(f"{path} declares XML entities, which are not read; export it again")

    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = start, text.append
    parser.EndElementHandler = lambda tag: closed(tag.rpartition(":")[2], "".join(text).strip())
    parser.EntityDeclHandler = entity
    content = files.read_bytes(path)
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not whole XML ({error}); export it again") from error
