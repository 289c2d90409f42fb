"""The planners against pyastar2d, dijkstra3d, SciPy and igraph."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from margem_planning import (
    Grid,
    Network,
    Trip,
    cost_to_go,
    k_shortest_paths,
    movingai,
    shortest_path,
)
from margem_planning.oracles import AStar
from tests.benchmarks.harness import DATA, MARGEM, Row, command, duration, timed, versus


def terrain(kind, size):
    """Make costs from 1 to 10."""
    random = np.random.default_rng(size)
    if kind == "random":
        return random.uniform(1, 10, (size, size))
    hills = ndimage.zoom(random.standard_normal((16, 16)), size / 16, order=3)
    return 1 + 9 * (hills - hills.min()) / np.ptp(hills)


def streets(side, moves=4):
    """Return the tails, heads and lengths of a square mesh."""
    cells = np.arange(side * side, dtype=np.int32).reshape(side, side)
    pairs = [(cells[:, :-1], cells[:, 1:], 1), (cells[:-1], cells[1:], 1)]
    if moves == 8:
        pairs += [
            (cells[:-1, :-1], cells[1:, 1:], 2**0.5),
            (cells[:-1, 1:], cells[1:, :-1], 2**0.5),
        ]
    one, other, lengths = (
        np.concatenate([np.broadcast_to(pair[k], pair[0].shape).ravel() for pair in pairs])
        for k in range(3)
    )
    return np.append(one, other), np.append(other, one), np.tile(lengths, 2)


def scipy_costs(costs, start, moves):
    tails, heads, lengths = streets(len(costs), moves)
    steps = lengths * (costs.flat[tails] + costs.flat[heads]) / 2
    source = np.ravel_multi_index(start, costs.shape)
    return csgraph.dijkstra(sparse.csr_array((steps, (tails, heads))), indices=source)


def each(function, arguments):
    return lambda: [function(*argument) for argument in arguments]


def job_grids():
    """The mean of one query corner to corner and one between random cells (20 on small maps).

    The peers get their own float32 layout ready made, and charge a diagonal as a straight step.
    """
    import dijkstra3d
    import pyastar2d

    for size in (55, 256, 1000, 2000):
        for kind, moves in [("random", 8), ("smooth", 8), ("random", 4), ("smooth", 4)]:
            if moves == 4 and size == 2000:
                continue
            costs, repeats = terrain(kind, size), {55: 20, 256: 3, 1000: 2, 2000: 1}[size]
            inner = np.random.default_rng(1).integers(size, size=(20 if size < 500 else 1, 2, 2))
            trips = [((0, 0), (size - 1, size - 1))]
            trips += [(tuple(start), tuple(goal)) for start, goal in inner.tolist()]
            rows, columns = costs.astype(np.float32), np.asfortranarray(costs, np.float32)
            planners = {
                "pyastar2d": partial(pyastar2d.astar_path, rows, allow_diagonal=moves == 8),
                "dijkstra3d": partial(dijkstra3d.dijkstra, columns, connectivity=moves),
            }
            plan = partial(shortest_path, costs, moves=moves)
            plan(*trips[0])
            ours, paths = timed(each(plan, trips), repeats + 1)
            peers = {
                name: timed(each(peer, trips), repeats)[0] / len(trips)
                for name, peer in planners.items()
            }
            error = abs(paths[0].cost / scipy_costs(costs, (0, 0), moves)[-1] - 1)
            job = f"{size}², {kind} costs, {moves} moves"
            note = f"cost within {error:.0e} of SciPy's" if error else "cost equals SciPy's"
            row = versus(job, ours / len(trips), peers, 1 if size < 256 else 5, note)
            yield row._replace(met=row.met and error < 1e-9)


def job_bidirectional():
    """dijkstra3d can also search from both ends, which is not its default."""
    import dijkstra3d

    for kind in ("random", "smooth"):
        costs, ends = terrain(kind, 1000), ((0, 0), (999, 999))
        columns = np.asfortranarray(costs, np.float32)
        peer = partial(dijkstra3d.dijkstra, columns, *ends, connectivity=8, bidirectional=True)
        peers = {"dijkstra3d from both ends": timed(peer)[0]}
        ours = timed(partial(shortest_path, costs, *ends))[0]
        yield versus(f"1000², {kind} costs", ours, peers, 1)._replace(target="", met=None)


def job_movingai():
    for path in sorted((DATA / "movingai").glob("*.map")):
        costs, problems = movingai.read_map(path), movingai.read_scenarios(f"{path}.scen")

        def error(problem, costs=costs):
            return abs(shortest_path(costs, problem.start, problem.goal).cost / problem.length - 1)

        with ThreadPoolExecutor(2) as pool:
            seconds, worst = timed(partial(max, pool.map(error, problems)), 1)
        yield Row(
            f"Moving AI, {path.stem}",
            f"{len(problems):,} lengths within {worst:.0e}, in {duration(seconds)} on two threads",
            "the published lengths (6 digits)",
            worst < 1e-5,
        )


def job_memory():
    program = (
        "import numpy as np, margem_planning as p;"
        "costs = np.random.default_rng(0).uniform(1, 10, (10_000, 10_000));"
        "p.shortest_path(costs, (0, 0), (9_999, 9_999))"
    )
    run = command(sys.executable, "-c", program)
    gigabytes = run.megabytes * 2**20 / 1e9
    measured = f"{gigabytes:.2f} GB with the costs' own 0.8; whole process {duration(run.seconds)}"
    yield Row("10,000² cells, corner to corner", measured, "under 3 GB", gigabytes < 3)


def job_graphs():
    """SciPy's Bellman-Ford always makes nodes x edges steps, so it is timed on a small mesh."""
    import igraph

    random = np.random.default_rng(0)
    scattered = random.integers(200_000, size=(2, 1_000_000), dtype=np.int32)
    for name, (tails, heads, *_) in [("street mesh", streets(501)), ("random graph", scattered)]:
        matrix = sparse.csr_array((random.uniform(1, 10, len(tails)), (tails, heads)))
        listed, size = matrix.tocoo(), matrix.shape[0]
        graph = igraph.Graph(size, np.column_stack([listed.row, listed.col]), directed=True)
        graph.es["cost"] = matrix.data.tolist()
        trips = random.integers(size, size=(5, 2)).tolist()
        trips = [trip for trip in trips if graph.distances(*trip)[0][0] < np.inf]

        def by_scipy(start, goal, matrix=matrix):
            return csgraph.dijkstra(matrix, indices=start, return_predecessors=True)[0][goal]

        ours, paths = timed(each(partial(shortest_path, matrix), trips))
        seconds, expected = timed(each(by_scipy, trips), 2)
        by_igraph = each(partial(graph.get_shortest_path, weights="cost"), trips)
        peers = {"SciPy": seconds / len(trips), "igraph": timed(by_igraph, 2)[0] / len(trips)}
        np.testing.assert_allclose([path.cost for path in paths], expected)
        job = f"1,000,000 edges, {name}"
        yield versus(f"Point to point, {job}", ours / len(trips), peers, 2, "equal costs")

        shift = random.uniform(0, 20, size)
        matrix.data += shift[listed.row] - shift[listed.col]
        graph.es["cost"] = matrix.data.tolist()
        ours, path = timed(partial(shortest_path, matrix, *trips[0], oracle="bellman-ford"))
        peer = partial(graph.distances, *trips[0], weights="cost", algorithm="bellman_ford")
        seconds, [[expected]] = timed(peer, 2)
        np.testing.assert_allclose(path.cost, expected)
        part = timed(partial(csgraph.bellman_ford, matrix[:6000, :6000], indices=0), 1)[0]
        note = f"equal costs; SciPy takes {duration(part)} on the first 6,000 nodes alone"
        yield versus(f"Bellman-Ford, {job}", ours, {"igraph": seconds}, 2, note)


def job_threads():
    costs = terrain("random", 1500)
    grid, rows = Grid(costs), range(0, 1500, 125)
    trips = [Trip(grid, (row, 0), (1499 - row, 1499)) for row in rows]
    plan, seconds = partial(AStar().best, scores=costs.ravel()), {}
    for count in (1, 2):
        with ThreadPoolExecutor(count) as pool:
            seconds[count] = timed(lambda pool=pool: list(pool.map(plan, trips)))[0]
    gain = seconds[1] / seconds[2]
    yield Row("Two threads over one, 1500²", f"**{gain:.2f}x**", "1.7x", gain >= 1.7)


def job_oracles():
    """What a learner pays for a call."""
    random = np.random.default_rng(0)
    tails, heads, _ = streets(14)
    network = Network(tails, heads, np.ones(len(tails)), bearing=random.uniform(0, 360, len(tails)))
    grid = Grid(np.zeros((55, 55)))
    for name, map, ends in [
        (f"{len(tails)} edges with turns", network, random.integers(len(tails), size=(100, 2))),
        ("55² cells", grid, random.integers(55, size=(100, 2, 2))),
    ]:
        oracle, costs = AStar(), random.uniform(1, 10, map.n_parts)
        calls = [(Trip(map, *pair), costs) for pair in ends]
        best = timed(each(oracle.best, calls), 5)[0] / len(calls)
        two = timed(each(partial(oracle.k_best, k=2), calls), 5)[0] / len(calls)
        yield Row(f"Oracle call, {name}", f"best {duration(best)}; best two {duration(two)}")
    costs = terrain("smooth", 500)
    grid = Grid(costs)
    trips = [Trip(grid, (250, 250), goal) for goal in random.integers(500, size=(20, 2))]
    scores = [costs.ravel()] * len(trips)
    shared = timed(partial(AStar().best_many, trips, np.arange(len(trips)), scores))[0]
    apart = timed(each(AStar().best, list(zip(trips, scores, strict=True))))[0]
    yield Row("20 trips from one origin, 500²", f"{duration(shared)}; one by one {duration(apart)}")


def job_scaling():
    for size in (50, 500, 2000):
        costs, ends = terrain("smooth", size), ((0, 0), (size - 1, size - 1))
        calls = {
            "path": partial(shortest_path, costs, *ends),
            "10 paths": partial(k_shortest_paths, costs, *ends, 10),
            "cost to go": partial(cost_to_go, costs, ends[1]),
            "bellman-ford": partial(shortest_path, costs, *ends, oracle="bellman-ford"),
            "primal-lp": partial(shortest_path, costs, *ends, oracle="primal-lp"),
            "dual-lp": partial(shortest_path, costs, *ends, oracle="dual-lp"),
        }
        chosen = list(calls.items())[: {50: 6, 500: 4, 2000: 3}[size]]
        times = [f"{name} {duration(timed(call, 2, 1)[0])}" for name, call in chosen]
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "costs.npy"), costs)
            run = command(MARGEM, "plan", path, "--from", "0,0", "--to", f"{size - 1},{size - 1}")
        whole = f"`margem plan` {duration(run.seconds)}, {run.megabytes:.0f} MB"
        yield Row(f"{size}² cells", "; ".join([*times, whole]))
