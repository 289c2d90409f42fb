"""What OpenStreetMap's tags mean for each mode: who may pass, which way, and how fast.

docs/networks.md lists the rules, and where they differ from those of OSRM's profiles.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from margem_planning.formats.networks.quantities import (
    COUNT,
    KM_PER_HOUR,
    METRES,
    TONNES,
    quantity,
)

type Tags = Mapping[str, str]
type Attributes = dict[str, Any]

_OPEN = {"yes", "permissive", "designated"}
_LOCAL = {"destination", "customers"}
_ONE_WAY = {"yes": "forward", "true": "forward", "1": "forward", "-1": "backward"}
_ONE_WAY |= {"reverse": "backward"}
_UNBUILT = {"construction", "proposed", "abandoned", "razed", "disused", "planned"}
_STREETS = {"unclassified", "residential", "living_street", "service", "path", "track"} | {
    kind + link for kind in ("primary", "secondary", "tertiary") for link in ("", "_link")
}
"""The ways that cyclists and walkers may use unless a tag says otherwise."""
_FOOTWAYS = {"footway", "pedestrian", "steps", "pier"}
_SURFACES = dict.fromkeys(["sett", "cobblestone", "unhewn_cobblestone"], "cobbles")
_SURFACES |= dict.fromkeys(
    "unpaved compacted fine_gravel gravel pebblestone ground dirt earth grass grass_paver mud "  # noqa: SIM905
    "sand rock woodchips clay".split(),
    "unpaved",
)
_WALLS = {"yes", "wall", "fence"}
_WALKING, _FERRY = 5.0, 10.0  # km/h


class Profile:
    """The rules of one mode. A `direction` is "forward" or "backward" along a way's nodes."""

    vehicles: ClassVar[tuple[str, ...]]
    """The names that tags use for this mode, from the most specific to the most general."""
    obeys_restrictions: ClassVar[bool] = True
    turns_back_anywhere: ClassVar[bool] = True

    def travel(self, tags: Tags, direction: str) -> Attributes | None:
        """Return the attributes of a way in one direction, or None if it is closed that way."""
        kind, access = _kind(tags), self.access(tags, direction)
        if kind is None or kind in _UNBUILT or access == "closed" or _is_impassable(tags):
            return None
        if self.one_way(tags) not in (None, direction):
            return None
        if (own := self.describe(tags, kind, direction)) is None:
            return None
        surface = _SURFACES.get(tags.get("surface", ""), "paved")
        if "surface" not in tags and kind in ("track", "path", "bridleway"):
            surface = "paved" if tags.get("tracktype") == "grade1" else "unpaved"
        speed = own.pop("speed")
        return {
            "highway": kind,
            "access": "local" if access == "local" else "public",
            "surface": surface,
            "pace": 3600 / (_FERRY if kind == "ferry" else speed),
            **own,
        }

    def access(self, tags: Tags, direction: str = "") -> str | None:
        """Return "open", "local" or "closed" by the most specific access tag, or None if none."""
        keys = (key for name in (*self.vehicles, "access") for key in (f"{name}:{direction}", name))
        value = next((tags[key] for key in keys if key in tags), None)
        if value is None or value == "unknown":
            return None
        values = {part.strip() for part in value.split(";")}
        if values & (_OPEN | {"dismount", "discouraged", "optional_sidepath", "public"}):
            return "open"
        return "local" if values & _LOCAL else "closed"

    def is_invited(self, tags: Tags) -> bool:
        """Say whether a way's tags name this very mode as allowed, whatever kind of way it is."""
        return any(tags.get(name) in _OPEN for name in self.vehicles if name != "vehicle")

    def one_way(self, tags: Tags) -> str | None:
        """Return the only direction allowed, "neither", or None if both are."""
        keys = (*(f"oneway:{name}" for name in self.vehicles), "oneway")
        value = next((tags[key] for key in keys if key in tags), None)
        if value == "reversible":
            return "neither"
        if value in _ONE_WAY or value in ("no", "false", "0"):
            return _ONE_WAY.get(value)
        return "forward" if _is_roundabout(tags) or tags.get("highway") == "motorway" else None

    def is_blocked_by(self, tags: Tags) -> bool:
        """Say whether a node with these tags cannot be passed."""
        if (access := self.access(tags)) is not None:
            return access == "closed"
        return "barrier" in tags and (tags.get("locked") == "yes" or self.stops_at(tags))

    def stops_at(self, tags: Tags) -> bool:
        """Say whether a barrier without access tags stops this mode."""
        return tags["barrier"] in _WALLS

    def describe(self, tags: Tags, kind: str, direction: str) -> Attributes | None:
        """Return the speed in km/h and the mode's own attributes, or None if the way is unfit."""
        raise NotImplementedError


class Car(Profile):
    vehicles = ("motorcar", "motor_vehicle", "vehicle")
    turns_back_anywhere = False

    SPEEDS: ClassVar = {
        **{"motorway": 90, "trunk": 80, "primary": 60, "secondary": 50, "tertiary": 40},
        **{"motorway_link": 45, "trunk_link": 40, "primary_link": 30, "secondary_link": 25},
        **{"tertiary_link": 20, "unclassified": 25, "residential": 25, "living_street": 10},
        "service": 15,
    }
    """Usual speeds in km/h, for ways without a speed limit."""
    SHARE_OF_LIMIT: ClassVar = 0.8
    ZONES: ClassVar = {"urban": 50, "rural": 90, "living_street": 10, "walk": 7, "none": 130}
    SIZE: ClassVar = {
        **{"maxheight": (2.0, METRES), "maxheight:physical": (2.0, METRES)},
        **{"maxwidth": (1.95, METRES), "maxwidth:physical": (1.95, METRES)},
        **{"width": (1.95, METRES), "est_width": (1.95, METRES), "maxlength": (4.8, METRES)},
        **{"maxweight": (2.0, TONNES), "maxweightrating": (2.0, TONNES)},
    }
    """The least value of each limit that lets a car through."""
    PASSABLE: ClassVar = {
        *("gate", "lift_gate", "toll_booth", "border_control", "cattle_grid", "entrance"),
        *("sally_port", "height_restrictor", "arch", "no"),
    }

    def describe(self, tags: Tags, kind: str, direction: str) -> Attributes | None:
        if kind not in self.SPEEDS and (kind == "steps" or not self.is_invited(tags)):
            return None
        if tags.get("area") == "yes" or tags.get("service") == "emergency_access":
            return None
        if tags.get("smoothness") == "impassable" or self._is_too_small(tags):
            return None
        one_way = self.one_way(tags) is not None
        lanes = quantity(tags.get(f"lanes:{direction}"), COUNT)
        if math.isnan(lanes):
            lanes = quantity(tags.get("lanes"), COUNT) / (1 if one_way else 2)
        return {
            "speed": self._speed(tags, kind, direction),
            "lanes": 1.0 if math.isnan(lanes) else min(lanes, 6.0),
            "oneway": one_way,
            "roundabout": _is_roundabout(tags),
            "toll": tags.get("toll") == "yes",
        }

    def _speed(self, tags: Tags, kind: str, direction: str) -> float:
        """A limit caps the usual speed of a minor street, and sets that of a main road."""
        posted = tags.get(f"maxspeed:{direction}", tags.get("maxspeed", ""))
        limit = self.ZONES.get(posted.rpartition(":")[2]) or quantity(posted, KM_PER_HOUR)
        speed: float = self.SPEEDS.get(kind, 10)
        if 3 <= limit <= 200:
            allowed = self.SHARE_OF_LIMIT * limit
            speed = min(speed, allowed) if kind in _MINOR else allowed
        return min(speed, 30) if tags.get("surface") in _SURFACES else speed

    def _is_too_small(self, tags: Tags) -> bool:
        limits = ((tags[key], *self.SIZE[key]) for key in self.SIZE.keys() & tags.keys())
        return any(quantity(text, units) < least for text, least, units in limits)

    def stops_at(self, tags: Tags) -> bool:
        if tags["barrier"] == "kerb":
            return (
                tags.get("kerb") not in ("lowered", "flush") and tags.get("highway") != "crossing"
            )
        passable = tags["barrier"] in self.PASSABLE or tags.get("bollard") == "rising"
        return not passable or self._is_too_small(tags)


class Bike(Profile):
    vehicles = ("bicycle", "vehicle")

    RIDDEN: ClassVar = _STREETS | {"cycleway"}
    CYCLEWAYS: ClassVar = {"track": "track", "lane": "lane", "share_busway": "lane"}

    def one_way(self, tags: Tags) -> str | None:
        contraflow = any(
            tags.get(f"cycleway{side}", "").startswith("opposite")
            for side in ("", ":left", ":right")
        )
        return None if contraflow and "oneway:bicycle" not in tags else super().one_way(tags)

    def describe(self, tags: Tags, kind: str, direction: str) -> Attributes | None:
        ridden = kind in self.RIDDEN or self.is_invited(tags)
        if tags.get("motorroad") == "yes" and not self.is_invited(tags):
            return None
        if not ridden and kind != "ferry" and (kind not in _FOOTWAYS or tags.get("foot") == "no"):
            return None
        pushed = kind == "steps" or tags.get("bicycle") == "dismount"
        pushed |= not ridden and kind != "ferry"
        rough = kind in ("path", "track") or tags.get("surface") in _SURFACES
        sides = (tags.get(f"cycleway{side}", "") for side in ("", ":both", ":left", ":right"))
        found = [self.CYCLEWAYS.get(side.removeprefix("opposite_")) for side in sides]
        return {
            "speed": 2 if kind == "steps" else 4 if pushed else 11 if rough else 15,
            "cycleway": max(filter(None, found), default="none"),
            "pushed": pushed,
            "roundabout": _is_roundabout(tags),
        }


class Foot(Profile):
    vehicles = ("foot",)
    obeys_restrictions = False

    WALKED: ClassVar = _STREETS | _FOOTWAYS | {"platform"}

    def one_way(self, tags: Tags) -> str | None:
        if tags.get("conveying") in ("forward", "backward") and tags.get("oneway") != "no":
            return tags["conveying"]
        return _ONE_WAY.get(tags.get("oneway:foot", ""))

    def describe(self, tags: Tags, kind: str, direction: str) -> Attributes | None:
        usual = (kind in self.WALKED or kind == "ferry") and tags.get("motorroad") != "yes"
        if not usual and not self.is_invited(tags):
            return None
        return {
            "speed": _WALKING / 2 if kind == "steps" else _WALKING,
            "crossing": "crossing" in (tags.get("footway"), tags.get("path")),
            "lit": tags.get("lit", "no") != "no",
        }


PROFILES: dict[str, Profile] = {"car": Car(), "bike": Bike(), "foot": Foot()}

_MINOR = {"unclassified", "residential", "living_street", "service", "track"}

KEYS = frozenset(
    {"highway", "route", "railway", "man_made", "area", "service", "junction", "construction"}
    | {"surface", "tracktype", "smoothness", "impassable", "status", "motorroad", "toll", "lit"}
    | {"oneway", "conveying", "footway", "path", *Car.SIZE}
    | {f"cycleway{side}" for side in ("", ":both", ":left", ":right")}
    | {f"oneway:{name}" for profile in PROFILES.values() for name in profile.vehicles}
    | {
        name + direction
        for profile in PROFILES.values()
        for name in (*profile.vehicles, "access", "maxspeed", "lanes")
        for direction in ("", ":forward", ":backward")
    }
)
"""The keys of a way that any profile reads. Ways that agree in these are judged only once."""


def _kind(tags: Tags) -> str | None:
    if tags.get("route") == "ferry":
        return "ferry"
    if "highway" in tags:
        return tags["highway"]
    if tags.get("railway") == "platform":
        return "platform"
    return "pier" if tags.get("man_made") == "pier" else None


def _is_roundabout(tags: Tags) -> bool:
    return tags.get("junction") in ("roundabout", "circular")


def _is_impassable(tags: Tags) -> bool:
    closed_for_works = tags.get("construction", "no") not in ("no", "minor", "widening")
    return closed_for_works or tags.get("impassable") == "yes" or tags.get("status") == "impassable"
