"""Blocks that are chosen automatically change neither what is learned nor what is planned."""

import numpy as np
import pytest
from scipy import ndimage

from margem_planning import Grid
from margem_planning.tracks import joining
from margem_planning.tracks.detail import loses_detail
from tests.planning.raster_files import smooth

ALONG = [joining.line(np.array([(row, 0), (row + 90, 299)]), 8) for row in (20, 100, 180)]


@pytest.mark.parametrize("as_classes", [False, True])
@pytest.mark.parametrize(("width", "lost"), [(1, True), (3, True), (20, False)])
def test_a_trail_limits_the_blocks_even_if_tracks_run_beside_it(as_classes, width, lost):
    trails = np.zeros((300, 300), np.uint8)
    trails[*np.concatenate(ALONG).T] = 1
    grid = Grid({"a": ndimage.maximum_filter(trails, width)}, categories=["a"] * as_classes)
    assert loses_detail([(grid, np.add(route, (2, 0))) for route in ALONG], 8) == lost


def test_speckle_that_tracks_ignore_does_not_limit_the_blocks():
    speckle = np.random.default_rng(0).integers(3, size=(300, 300))
    grid = Grid({"a": speckle, "b": speckle}, categories=["a"])
    assert not loses_detail([(grid, route) for route in ALONG], 8)


@pytest.mark.parametrize(("grain", "lost"), [(2, True), (30, False)])
def test_rough_ground_limits_the_blocks(grain, lost):
    grid = Grid(np.zeros((300, 300)), elevation=smooth(300, grain=grain))
    assert loses_detail([(grid, route) for route in ALONG], 8) == lost
