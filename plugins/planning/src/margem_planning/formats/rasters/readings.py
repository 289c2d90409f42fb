"""The model's record of how each layer was read, and how it finds those layers on a later map."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import attrs

from margem import InputError
from margem_planning.formats.rasters import meanings
from margem_planning.formats.rasters.bands import Band


@attrs.define(eq=False)
class Reading:
    """How one band of the first training map was read."""

    name: str
    """The layer's name in the model."""
    kind: str
    file: str
    """The file's name without its suffix."""
    description: str | None
    index: int
    count: int
    commonest: bool
    """Whether it is resampled by the commonest value."""
    unit: str = ""
    """The unit that the band declared."""
    height_unit: tuple[bool, float] | None = None
    """Where a setting gave the heights' unit: whether the map was in feet, and the metres in it."""
    codes: dict[int, int] = attrs.Factory(dict)
    """The class code of each colour."""
    legend: dict[str, str] | None = None


def restored(layout: dict[str, Any]) -> list[Reading]:
    """Return the readings in a model's layout. Those of format 1 are listed by file."""
    if "files" in layout:
        layout["format 1"] = True
        return [reading for file in layout.pop("files") for reading in _of_format_1(file)]
    return [Reading(**fields) for fields in layout.get("layers", ())]


def _of_format_1(file: Mapping[str, Any]) -> list[Reading]:
    stem, kinds, readings = file["file"], file["kinds"], []
    for index, (name, kind) in enumerate(zip(file["names"], kinds, strict=True)):
        made_up = name in (stem, "class", "value", f"layer {index}", f"{stem} {index}")
        reading = Reading(
            name, kind, stem, None if made_up else name, index, len(kinds), "classes" in kinds
        )
        readings.append(attrs.evolve(reading, codes=file["codes"], legend=file.get("legend")))
    return readings


@attrs.frozen
class _Name:
    """What a band, or the reading of one, is known by."""

    words: tuple[str, ...]
    described: bool
    """Whether the words are the band's description, and not the file's name."""
    position: tuple[int, int] | None
    """The index and count of a band that has only these to tell it from the file's others."""

    @classmethod
    def of(cls, file: str, description: str | None, index: int, count: int) -> _Name:
        described = meanings.description(description, index, count)
        words = tuple(re.findall(r"\d+|[^\W\d_]+", (described or file).casefold()))
        return cls(words, bool(described), None if described or count == 1 else (index, count))


def matched(readings: Sequence[Reading], bands: Sequence[Band], format_1: bool) -> list[Band]:
    """Return the band that stands for each reading, or refuse a map that lacks one.

    Names must agree, apart from letter case, numbers such as years, and words that all of a
    map's names share, such as the place. A map's only layer, or its only elevation, class map or
    photo, may have any name. Models of `format_1` fall back on the order.
    """
    pairs = _by_name(readings, bands)
    for reading in readings:
        if reading not in pairs and (band := _by_role(reading, readings, bands, pairs)):
            pairs[reading] = band
    if format_1 and len(pairs) < len(readings) == len(bands):
        pairs = dict(zip(readings, bands, strict=True))
    for reading in readings:
        if reading not in pairs:
            raise _missing(reading, readings, bands)
    files = {band.path for band in bands}
    for path in sorted(files - {band.path for band in pairs.values()}):
        raise InputError(
            f"mismatched layers: of this map's {len(files)} files, the model has no use for "
            f"{path}; it reads {_listed(readings)}"
        )
    return [pairs[reading] for reading in readings]


def _by_name(readings: Sequence[Reading], bands: Sequence[Band]) -> dict[Reading, Band]:
    pairs: dict[Reading, Band] = {}
    # A band's description names it best. Where one side has none, the files' names serve.
    for described in (True, False):
        wanted = {
            r: _Name.of(r.file, r.description if described else None, r.index, r.count)
            for r in readings
        }
        given = {
            b: _Name.of(b.path.stem, b.description if described else None, b.index, b.count)
            for b in bands
        }
        for key in (_whole_name, _own_words, _own_letters):
            found = _unique(given, key)
            for name, reading in _unique(wanted, key).items():
                band = found.get(name)
                free = band and reading not in pairs and band not in pairs.values()
                if band and free and (described or _may_go_by_file(reading, band)):
                    pairs[reading] = band
    return pairs


def _may_go_by_file(reading: Reading, band: Band) -> bool:
    """A band that had a name cannot be found by its position, nor under another name."""
    if not meanings.description(reading.description, reading.index, reading.count):
        return True
    return band.count == 1 and not meanings.description(band.description, 0, 1)


def _whole_name(name: _Name, shared: set[str]) -> Hashable:
    return "".join(name.words), name.position


def _own_words(name: _Name, shared: set[str]) -> Hashable:
    return "".join(word for word in name.words if word not in shared), name.position


def _own_letters(name: _Name, shared: set[str]) -> Hashable:
    """Leave out a file's numbers, and a band's dates. The 4 of a band called B4 stays."""
    digits = 4 if name.described else 1
    numbers = {word for word in name.words if word.isdigit() and len(word) >= digits}
    return _own_words(name, shared | numbers)


def _unique[Item](names: Mapping[Item, _Name], key: Callable[..., Hashable]) -> dict[Any, Item]:
    """Index the items by a key of their names, and leave out those that share their key."""
    shared = set.intersection(*(set(name.words) for name in names.values()))
    keys = {item: key(name, shared if len(names) > 1 else set()) for item, name in names.items()}
    taken = list(keys.values())
    return {found: item for item, found in keys.items() if taken.count(found) == 1}


def _by_role(
    reading: Reading, readings: Sequence[Reading], bands: Sequence[Band], pairs: Mapping
) -> Band | None:
    """Find a layer that needs no name: the only one of the map, or the only one of its kind."""
    left = [band for band in bands if band not in pairs.values()]
    if len(readings) == len(bands) == 1:
        return None if _named_apart(reading, bands[0]) else bands[0]
    if reading.kind == "numbers" or sum(other.kind == reading.kind for other in readings) > 1:
        return None
    alike = [band for band in left if _kind(band) == reading.kind]
    return alike[0] if len(alike) == 1 and not _named_apart(reading, alike[0]) else None


def _kind(band: Band) -> str | None:
    try:
        return (meanings.declared(band) or meanings.inferred(band, False)).kind
    except InputError:
        return None


def _named_apart(reading: Reading, band: Band) -> bool:
    """Say whether a band's name shows that it holds something else than the reading did."""
    name, meaning = reading.description or reading.file, meanings.declared(band)
    if meaning and meaning.kind != reading.kind and "elevation" in (meaning.kind, reading.kind):
        return not (reading.kind == "numbers" and meanings.names_heights(name))
    own, wanted = (meanings.quantities(text) for text in (meanings.title(band), name))
    if own and (reading.kind == "elevation" or (wanted and own != wanted)):
        return True
    descriptions = (meanings.description(side.description, 0, 1) for side in (reading, band))
    return reading.kind == "numbers" and all(descriptions)


def _missing(reading: Reading, readings: Sequence[Reading], bands: Sequence[Band]) -> InputError:
    files = " ".join(dict.fromkeys(str(band.path) for band in bands))
    has = ", ".join(
        dict.fromkeys(meanings.title(band) or f"{band.count} bands without names" for band in bands)
    )
    return InputError(
        f"mismatched layers: {files} has {has}, but nothing that stands for "
        f"{_listed([reading])}. The model reads {_listed(readings)}; add what is missing, or "
        "give the files or bands those names"
    )


def _listed(readings: Sequence[Reading]) -> str:
    names = (
        r.description or (r.file if r.count == 1 else f"the {r.count} bands of {r.file}")
        for r in readings
    )
    return ", ".join(dict.fromkeys(names))
