"""Collect from OpenStreetMap files, through osmium, what one mode of travel needs."""

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

import margem
from margem import Floats, InputError, Ints, files, limits
from margem_planning.formats.networks.osm.profiles import KEYS, Attributes, Profile, Tags
from margem_planning.maps.polylines import starts_of

_UNITS_PER_DEGREE = 1e7
_NOWHERE = 2**31 - 1
"""The coordinate that osmium gives a node which the file lacks."""
_WAY_KEYS = ("highway", "route", "railway", "man_made")


class Restriction(NamedTuple):
    """A turn restriction: from any of some ways, via a node or some ways, on to others."""

    only: bool
    """Whether the turn is the only one allowed, rather than forbidden."""
    from_ways: list[int]
    via_nodes: list[int]
    via_ways: list[int]
    to_ways: list[int]
    turns_back: bool


@attrs.define(eq=False)
class Extract:
    """The usable ways. Way i has the vertices from `starts[i]` up to `starts[i + 1]`."""

    ways: Ints
    starts: Ints
    nodes: Ints
    """The OSM node at each vertex."""
    points: Floats
    """The longitude and latitude of each vertex; NaN if the extract lacks its node."""
    styles: Ints
    """Each way's place in `attributes` when taken forward and backward, or -1 if it is closed."""
    attributes: list[Attributes]
    marks: dict[str, list[int]]
    """The nodes that are a "barrier", or have "signals" or "stops" for one direction or both."""
    restrictions: list[Restriction]


def read_extract(paths: Sequence[Path], profile: Profile) -> Extract:
    """Read the nodes of all files and then their ways, so that their order does not matter."""
    osmium = margem.require("osmium", "geo")
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    marks: dict[str, list[int]] = {}
    wanted = osmium.filter.KeyFilter("barrier", "highway", "access", *profile.vehicles)
    for node in _objects(paths, osmium.osm.NODE, locations, wanted):
        if mark := _mark(dict(node.tags), profile):
            marks.setdefault(mark, []).append(node.id)

    attributes: list[Attributes] = []
    known_styles: dict[tuple, tuple[int, ...]] = {}
    ways: dict[int, tuple[int, ...]] = {}
    vertices = array("q")
    for way in _objects(paths, osmium.osm.WAY, osmium.filter.KeyFilter(*_WAY_KEYS), locations):
        tags = tuple((key, value) for key, value in way.tags if key in KEYS)
        if tags not in known_styles:
            known_styles[tags] = _styles(dict(tags), profile, attributes)
        if max(styles := known_styles[tags]) >= 0 and way.id not in ways:
            ways[way.id] = (len(way.nodes), *styles)
            for node in way.nodes:
                vertices.extend((node.ref, node.x, node.y))
            limits.check(len(vertices) // 3, limits.NODES, "nodes of roads", "Cut out an area.")

    table, by_way = (
        np.array(vertices).reshape(-1, 3),
        np.array([*ways.values()], int).reshape(-1, 3),
    )
    if (unsaved := table[:, 0] < 0).any():
        # An editor gives new nodes negative ids, which osmium's index of locations cannot hold.
        nodes = _objects(paths, osmium.osm.NODE)
        found = {node.id: (node.location.x, node.location.y) for node in nodes if node.id < 0}
        table[unsaved, 1:] = [found.get(n, (_NOWHERE,) * 2) for n in table[unsaved, 0].tolist()]
    relations = _objects(paths, osmium.osm.RELATION, osmium.filter.KeyFilter("type"))
    rules = (_restriction(relation, profile) for relation in relations)
    return Extract(
        ways=np.fromiter(ways, np.int64, len(ways)),
        starts=starts_of(by_way[:, 0]),
        nodes=table[:, 0],
        points=np.where(table[:, 1:] == _NOWHERE, np.nan, table[:, 1:] / _UNITS_PER_DEGREE),
        styles=by_way[:, 1:],
        attributes=attributes,
        marks=marks,
        restrictions=list(filter(None, rules)) if profile.obeys_restrictions else [],
    )


def _objects(paths: Sequence[Path], kind: Any, *filters: Any) -> Iterator[Any]:
    """Yield the objects of one kind that pass the filters. Each is valid only until the next."""
    osmium = margem.require("osmium", "geo")
    for path in paths:
        limits.check(path.stat().st_size, limits.FILE_BYTES, f"bytes in {path}", "Cut out an area.")
        suffix, packing = files.suffix(path), path.suffix.lower()
        form = suffix[1:] + (packing if packing != suffix else "")
        try:
            # The path is absolute because osmium would fetch one that begins like a URL.
            processor = osmium.FileProcessor(osmium.io.File(path.absolute(), form), kind)
            if processor.header.has_multiple_object_versions:
                raise InputError(f"{path} holds the history of its objects; give a plain extract")
            for each in filters:
                processor.with_filter(each)
            yield from (found for found in processor if found.visible)
        except InputError:
            raise
        except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
            raise InputError(
                f"{path} is not a whole OpenStreetMap file ({error}); download it again"
            ) from error


def _styles(tags: Tags, profile: Profile, attributes: list[Attributes]) -> tuple[int, ...]:
    """Add a way's attributes in each direction to the list, and return their places or -1."""
    places = []
    for direction in ("forward", "backward"):
        if (found := profile.travel(tags, direction)) is not None:
            attributes.append(found)
        places.append(-1 if found is None else len(attributes) - 1)
    return tuple(places)


def _mark(tags: Tags, profile: Profile) -> str | None:
    """Return what a node is to the traveller, with the direction that it faces if it has one."""
    kinds = tags.get("highway", "").split(";")
    # The access tags of a crossing are about crossing the road, not about going along it.
    if ("crossing" not in kinds or "barrier" in tags) and profile.is_blocked_by(tags):
        return "barrier"
    if "traffic_signals" in kinds or tags.get("crossing") == "traffic_signals":
        mark = "signals"
    elif "stop" in kinds or "give_way" in kinds:
        mark = "stops"
    else:
        return None
    facing = tags.get("traffic_signals:direction", tags.get("direction"))
    return f"{mark} {facing}" if facing in ("forward", "backward") else mark


def _restriction(relation: Any, profile: Profile) -> Restriction | None:
    """Return a relation as a restriction, if it is one that binds this mode at all times."""
    if not relation.tags["type"].startswith("restriction"):
        return None
    tags = dict(relation.tags)
    own = [f"restriction:{name}" for name in profile.vehicles]
    excepted = {name.strip() for name in tags.get("except", "").split(";")}
    if tags["type"] not in ("restriction", *own) or excepted & set(profile.vehicles):
        return None
    value = next((tags[key] for key in (*own, "restriction") if key in tags), "")
    if not value.startswith(("no_", "only_")) or value.endswith("_on_red"):
        return None

    def members(role: str, kind: str) -> list[int]:
        return [each.ref for each in relation.members if (each.role, each.type) == (role, kind)]

    return Restriction(
        only=value.startswith("only_"),
        from_ways=members("from", "w"),
        via_nodes=members("via", "n"),
        via_ways=members("via", "w"),
        to_ways=members("to", "w"),
        turns_back=value.endswith("u_turn"),
    )
