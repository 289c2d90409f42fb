"""Carry out one `margem plan`: find the costs and the trips, plan, and write what was asked."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

import margem
from margem import InputError, cli, files, tables
from margem_planning import formats, movingai
from margem_planning.commands.plan_costs import (
    GivenCells,
    GivenCosts,
    GivenEdges,
    LearnedCosts,
    Plan,
)
from margem_planning.commands.settings import route_task
from margem_planning.formats import reading
from margem_planning.formats.map_values import check_surface
from margem_planning.formats.reading import Batch, Source
from margem_planning.formats.tracks import trips
from margem_planning.formats.tracks.locating import locator_for
from margem_planning.formats.tracks.records import Tracks
from margem_planning.formats.tracks.tables import form_of, table_tracks
from margem_planning.maps.grid import Grid
from margem_planning.maps.network import Network
from margem_planning.maps.trip import Trip
from margem_planning.oracles import Planner

_LISTED, _DRAWN = 20, 12
_FOR_GIVEN_COSTS = ("mode", "layer", "crossings", "layers")


@attrs.frozen
class Request:
    """The options of the command."""

    paths: Sequence[Path]
    start: str | None
    goal: str | None
    model: Path | None
    learn: Sequence[Path]
    assignments: Sequence[str]
    cost: str | None
    oracle: str | None
    moves: int | None
    k: int
    output: Path | None
    surface: Path | None
    cost_to_go: Path | None
    potentials: Path | None
    picture: Path | None


def run(registry: margem.Registry, request: Request, brief: bool) -> dict[str, Any]:
    """Return the result to show. If `brief`, it lists few routes and not their steps."""
    (map_files, trip_files), *others = reading.grouped(request.paths)
    if others:
        raise InputError(f"plan takes one map, and {reading.path_of(others[0][0][0])} is another")
    _check(request, bool(request.start or trip_files))
    costs, name = _costs(registry, request, map_files), reading.path_of(map_files[0]).name
    area, oracle_name = costs.map, request.oracle or costs.default_oracle()
    if not isinstance(oracle := registry.get("oracle", oracle_name)(), Planner):
        raise InputError(
            f"{oracle_name} does not plan routes; `margem plan --help` lists what does"
        )
    given = [reading.read_tracks(source, area, name) for source in trip_files]
    typed = _typed(request, area) if request.goal else None
    given += [typed] if typed and request.start else []
    asked = [trips.ask(tracks, area, costs.by_node) for tracks in given]
    with cli.progress("planning"):
        plans = [_planned(costs, batch, request.k, oracle) for batch in asked]
        values = _values(request, costs, oracle, typed, plans)
    batches = [_batch(name, area, *pair) for pair in zip(given, plans, strict=True)]
    pairs = zip(itertools.chain(*asked), itertools.chain(*plans), strict=True)
    routed = [(trip, plan) for trip, own in pairs for plan in own]
    flat, routes = [plan for _, plan in routed], [plan.route for _, plan in routed]
    if request.output:
        data = margem.Data([trip for trip, _ in routed], source=batches)
        formats.write(request.output, data, routes, [{"cost": plan.cost} for plan in flat])
    for path, (column, array) in values.items():
        formats.write_surface(path, area, array, column, by_node=column != "cost")
    if request.picture:
        from margem_planning.pictures import Scene, draw_scenes

        drawn = {"planned": routes[:: -(-len(routes) // _DRAWN) or 1]}
        scene = Scene(area, costs.surface(), drawn, name)
        cli.save_picture(request.picture, lambda figure: draw_scenes(figure, [scene], costs.model))
    names = [own for one in batches for k, own in enumerate(one.ids) if k not in one.missing]
    result = {"read": {name: costs.notes}, "oracle": oracle_name, "planned": len(flat)}
    if isinstance(costs, GivenCosts):
        result |= _published(trip_files, plans)
    return result | _listed(area, names, flat, brief)


def _check(request: Request, has_trips: bool) -> None:
    if request.cost_to_go and not request.goal:
        raise InputError("--cost-to-go needs a goal; add --to")
    if request.goal and not request.start and not request.cost_to_go:
        raise InputError("--to needs --from, or --cost-to-go")
    idle = not (request.surface or request.cost_to_go or request.picture)
    if not has_trips and (idle or request.output or request.potentials):
        raise InputError("there is no trip to plan; give --from and --to, or a file of routes")


def _costs(
    registry: margem.Registry, request: Request, map_files: list[Source]
) -> GivenCosts | LearnedCosts:
    if request.model:
        model = cli.open_model(registry, request.model)
        if (task := model.composition_.task).structure != "route":
            raise InputError(f"{request.model} is not a model of routes")
        return LearnedCosts(model, *reading.read_map(task, map_files, dict(model.layout_ or {})))
    if not request.learn:
        task = route_task(registry, request.assignments, _FOR_GIVEN_COSTS, moves=request.moves)
        given = GivenCells if reading.is_raster(map_files[0]) else GivenEdges
        return given(task, map_files, request.cost)
    model = cli.compose(registry, "route", request.assignments, moves=request.moves)
    with cli.progress("learning"):
        group = map_files, [reading.opened(path) for path in request.learn]
        data = reading.read_groups(model.composition().task, [group], None, True)
        for path in filter(None, [request.surface]):
            check_surface(path, data.X[0].map)
        return LearnedCosts(model.fit(data), data.X[0].map, data.notes)


def _typed(request: Request, area: Grid | Network) -> Tracks:
    """Read --from and --to as the rows of a route table."""
    texts = [text for text in (request.start, request.goal) if text]
    plain, rows = ["row", "col"] if isinstance(area, Grid) else ["node"], []
    for text in texts:
        items = [item.partition("=") for item in text.split(",")]
        if all(sign for _, sign, _ in items):
            rows.append({tables.name_key(name): value.strip() for name, _, value in items})
        elif isinstance(area, Network):
            rows.append({"node": text})
        elif len(items) == 2 and all(item[0].strip().lstrip("-").isdecimal() for item in items):
            rows.append({name: item[0].strip() for name, item in zip(plain, items, strict=True)})
    label = " ".join(["--from", texts[0], "--to", texts[1]] if request.start else ["--to", *texts])
    alike = len(rows) == len(texts) and rows[0].keys() == rows[-1].keys()
    table = tables.Table(label, pl.DataFrame(rows), np.arange(len(rows)) + 1, ",", True)
    if not alike or not form_of(table, forms := locator_for(area).forms):
        ways = "ROW,COL" if isinstance(area, Grid) else "NODE; edge=ID"
        raise InputError(f"{label}: write both ends as one of {ways}; x=X,y=Y; lon=LON,lat=LAT")
    return table_tracks(table, forms, "")


def _values(
    request: Request,
    costs: GivenCosts | LearnedCosts,
    oracle: Planner,
    typed: Tracks | None,
    plans: Sequence[Sequence[Sequence[Plan]]],
) -> dict[Path, tuple[str, np.ndarray]]:
    """Return the name and the array of each surface that was asked for, by its file."""
    values, area = {}, costs.map
    if request.surface:
        values[request.surface] = "cost", costs.surface()
    if request.cost_to_go and typed:
        goal = trips.last_place(typed, area)
        values[request.cost_to_go] = "cost_to_go", costs.cost_to_go(goal, oracle)
    if request.potentials:
        first, *others = (trip[0].potentials for batch in plans for trip in batch if trip)
        if first is None or others:
            raise InputError(
                "--potentials needs one trip, no -k, and --oracle primal-lp or dual-lp"
            )
        values[request.potentials] = "potential", first
    for path, (name, _) in values.items():
        check_surface(path, area, by_node=name != "cost")
    return values


def _planned(
    costs: GivenCosts | LearnedCosts, asked: Sequence[Trip | None], k: int, oracle: Planner
) -> list[list[Plan]]:
    found = iter(costs.plans(list(filter(None, asked)), k, oracle))
    return [next(found) if trip else [] for trip in asked]


def _batch(
    name: str, area: Grid | Network, tracks: Tracks, plans: Sequence[Sequence[Plan]]
) -> Batch:
    """Give each of a trip's routes an id of its own."""
    ranked, ids, missing = max(map(len, plans)) > 1, list[str](), set()
    for own, routes in zip(tracks.ids, plans, strict=True):
        missing |= set() if routes else {len(ids)}
        ids += [own + f" #{rank + 1}" * ranked for rank in range(len(routes))] or [own]
    return Batch(name, area, tracks, ids, frozenset(missing))


def _published(sources: Sequence[Source], plans: Sequence[Any]) -> dict[str, Any]:
    """Count the scenarios planned at their published length, which has six digits or more."""
    same = [
        bool(routes) and abs(routes[0].cost - scenario.length) <= 1e-5 * scenario.length
        for source, batch in zip(sources, plans, strict=False)
        if isinstance(source, Path) and files.suffix(source) == ".scen"
        for scenario, routes in zip(movingai.read_scenarios(source), batch, strict=True)
    ]
    return {"scenarios": len(same), "at_published_length": sum(same)} if same else {}


def _listed(
    area: Grid | Network, names: Sequence[str], plans: Sequence[Plan], brief: bool
) -> dict[str, Any]:
    rows = []
    for name, plan in list(zip(names, plans, strict=True))[: _LISTED if brief else None]:
        row = {"route": name, "cost": plan.cost, "steps": len(plan.route) - isinstance(area, Grid)}
        if isinstance(area, Grid):
            row |= {} if brief else {"cells": plan.route}
        else:
            edges = area.rows(plan.route)
            nodes = [area.u.item(edges[0]), *area.v[edges].tolist()]
            short = " ".join(
                map(str, nodes if len(nodes) < 9 else [*nodes[:3], "...", *nodes[-3:]])
            )
            row |= {"nodes": short} if brief else {"nodes": nodes, "edges": plan.route}
        rows.append(row)
    return {"routes" if len(rows) == len(plans) else "first_routes": rows}
