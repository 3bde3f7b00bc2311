import numpy as np
import pytest

from lagrange_ext import get_bounds, mended
from lagrange_ext.backend import dde
from lagrange_ext.cells.mesh import Cell, create_partition, split_cells
from lagrange_ext.cells.sampling import BoxSampler

pytestmark = pytest.mark.usefixtures("float64")
g, PI = dde.geometry, np.pi

# For each shape: a function that builds it, its area, and the integral of x².
SHAPES = {
    "disk": (lambda: g.Disk([0, 0.3], 1), PI, PI / 4),
    "polygon": (lambda: g.Polygon([[0, 0], [2, 0], [1, 1], [1, 2], [0, 2]]), 2.5, 19 / 12),
    "hole": (
        lambda: g.Rectangle([-1, -1], [2, 1]) - g.Disk([0, 0.1], 0.5),
        6 - PI / 4,
        6 - PI / 64,
    ),
}


def sample_shape(name, level_count=3, point_count=12):
    """The geometry, its cells after `level_count` uniform bisections, and their samples."""
    geometry = mended(SHAPES[name][0]())
    sampler, cells = BoxSampler(geometry), [Cell(*np.array(get_bounds(geometry), float))]
    for _ in range(level_count):
        cells = split_cells(cells, np.ones((len(cells), 2), bool), sampler)
    partition = create_partition(cells)
    return geometry, partition, sampler.sample_boxes(partition, (point_count,) * 2)


@pytest.mark.parametrize("name", SHAPES)
def test_interior_rules_approximate_the_area_and_second_moment(name):
    geometry, partition, samples = sample_shape(name)
    area = moment = 0
    for cell, sample in enumerate(samples):
        local, weights = sample.interior
        points = partition.to_global(cell, local)
        assert geometry.inside(points).all()
        assert (np.abs(local) <= 1).all()
        assert sample.is_cut == (abs(weights.sum() - 1) > 1e-12)
        area += partition.widths[cell].prod() * weights.sum()
        moment += partition.widths[cell].prod() * weights @ points[:, 0] ** 2
    assert (area, moment) == pytest.approx(SHAPES[name][1:], rel=3e-4)


@pytest.mark.parametrize("name", SHAPES)
def test_boundary_points_cover_the_boundary_and_lie_in_their_cells(name):
    geometry, partition, samples = sample_shape(name)
    for cell, sample in enumerate(samples):
        assert (np.abs(partition.to_local(cell, sample.boundary[0])) <= 1 + 1e-12).all()
    points = np.vstack([sample.boundary[0] for sample in samples])
    offsets = 1e-10 * geometry.boundary_normal(points)
    assert geometry.inside(points - offsets).all()
    assert not geometry.inside(points + offsets).any()
    distances = np.linalg.norm(geometry.random_boundary_points(500)[:, None] - points, axis=2)
    assert distances.min(1).max() < partition.widths.max() / 10


@pytest.mark.parametrize("name", SHAPES)
def test_cells_cover_the_geometry(name):
    geometry, partition, _ = sample_shape(name)
    points = np.vstack([geometry.random_points(2000), geometry.random_boundary_points(2000)])
    assert np.abs(partition.to_local(partition.locate(points), points)).max() <= 1 + 1e-9
