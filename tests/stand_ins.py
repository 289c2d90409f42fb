"""Small files in place of the reader's own, which the manual's `console` examples name."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

import margem
from margem_planning.landscape import walks

_SIDE, _WEST, _NORTH, _DEGREES = 32, 10.5, 46.8, 0.0125
_SENTENCES = [["the DET det", "cat NOUN nsubj", "sleeps VERB root"], ["go VERB root"]] * 3
_STREETS = [[62917024, 2, 477598679], [62917024, 3, 477598679]]
_CORNERS = {62917024: (0, 0), 2: (0, 1), 3: (1.2, 0), 477598679: (1, 1)}


def write_all():
    """Write them into the current folder."""
    data = walks(1, 6, size=_SIDE)
    terrain = data.X[0].map.layers[..., 0]
    _save("a.csv b.csv routes.csv tracks.csv trips.csv other_tracks.csv", _table(data.y))
    for name in ("a", "b", "map", "park", "campus"):
        Image.fromarray(terrain).save(f"{name}.png")
    Path("tracks").mkdir()
    _save("hikes.gpx tracks.gpx trips.gpx tracks/a.gpx", _gpx(data.y))
    _save("legend.csv", "code,name\n0,road\n1,grass\n2,forest\n3,rock\n4,water\n")
    _rasters(terrain)
    _roads()
    _texts()
    _save("train.csv", "a,b,label\n0,0,no\n0,1,yes\n1,0,yes\n1,1,no\n")
    model = margem.compose("route", max_passes=3)
    model.fit(model.read("map.tif", "tracks.gpx")).save("walkers.margem")


def _save(names, text):
    for name in names.split():
        Path(name).write_text(text)


def _table(routes):
    rows = (f"{number},{x},{y}\n" for number, route in enumerate(routes) for y, x in route)
    return "route,x,y\n" + "".join(rows)


def _place(row, column):
    return _WEST + (column + 0.5) * _DEGREES, _NORTH - (row + 0.5) * _DEGREES


def _gpx(routes):
    point = '<trkpt lon="{}" lat="{}"/>'
    tracks = ("".join(point.format(*_place(*cell)) for cell in route) for route in routes)
    return f"<gpx>{''.join(f'<trk><trkseg>{track}</trkseg></trk>' for track in tracks)}</gpx>"


def _rasters(terrain):
    import rasterio

    heights = 900 + 20 * np.indices(terrain.shape, np.float32).sum(axis=0)
    place = {
        "crs": "EPSG:4326",
        "transform": rasterio.Affine(_DEGREES, 0, _WEST, 0, -_DEGREES, _NORTH),
    }
    for name, band in ("dem", heights), ("cover", terrain), ("map", terrain):
        with rasterio.open(
            f"{name}.tif", "w", "GTiff", _SIDE, _SIDE, 1, dtype=band.dtype, **place
        ) as file:
            file.write(band, 1)


def _roads():
    places = {node: _place(*np.divide(at, 10)) for node, at in _CORNERS.items()}
    edges = [edge for street in _STREETS for edge in pairwise(street)]
    _save("nodes.csv", "node,lon,lat\n" + "".join(f"{n},{x},{y}\n" for n, (x, y) in places.items()))
    _save("edges.csv", "u,v,length\n" + "".join(f"{u},{v},100\n" for u, v in edges))
    _save("taxis.csv", "route,node\n" + "".join(f"1,{node}\n" for node in _STREETS[1]))
    _save("rides.gpx", _gpx([[np.divide(_CORNERS[node], 10) for node in _STREETS[1]]]))
    _extract(places)
    keys = "".join(f'<key id="{axis}" for="node" attr.name="{axis}"/>' for axis in "xy")
    node = '<node id="{}"><data key="x">{}</data><data key="y">{}</data></node>'
    graph = [node.format(number, *place) for number, place in places.items()]
    graph += [f'<edge source="{u}" target="{v}"/>' for u, v in edges]
    top = '<key id="c" for="graph" attr.name="crs"/>'
    top += '<graph edgedefault="directed"><data key="c">epsg:4326</data>'
    _save("city.graphml", f"<graphml>{keys}{top}{''.join(graph)}</graph></graphml>")


def _extract(places):
    import osmium

    with osmium.SimpleWriter("roads.osm.pbf") as writer:
        for node in sorted(places):
            writer.add_node(osmium.osm.mutable.Node(id=node, location=places[node]))
        for number, nodes in enumerate((edge for way in _STREETS for edge in pairwise(way)), 1):
            writer.add_way(
                osmium.osm.mutable.Way(id=number, nodes=nodes, tags={"highway": "primary"})
            )


def _texts():
    _save("train.txt train.conll", "\n\n".join("\n".join(words) for words in _SENTENCES))
    row = "{0}\t{1}\t_\t{2}\t_\t_\t0\t{3}\t_\t_"
    sentences = (
        "\n".join(row.format(place, *word.split()) for place, word in enumerate(words, 1))
        for words in _SENTENCES
    )
    _save("train.conllu", "\n\n".join(sentences))
