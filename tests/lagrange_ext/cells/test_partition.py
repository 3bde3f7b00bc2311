from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lagrange_ext.cells.partition import Partition


def create_random_partition(dim, seed, has_gaps):
    """Bisect the unit box 40 times. Most cuts are central, so that some of them align."""
    generator, boxes = np.random.default_rng(seed), [(np.zeros(dim), np.ones(dim))]
    for _ in range(40):
        lower, upper = boxes.pop(generator.integers(len(boxes)))
        is_axis = np.arange(dim) == generator.integers(dim)
        cut = lower + (upper - lower) * generator.choice([0.5, 0.5, 0.3])
        boxes += [(lower, np.where(is_axis, cut, upper)), (np.where(is_axis, cut, lower), upper)]
    kept = generator.permutation(len(boxes))[: 30 if has_gaps else None]
    return Partition(*np.array(boxes)[kept].swapaxes(0, 1))


@pytest.fixture(params=product((1, 2, 3), (0, 1), (False, True)), ids=str)
def partition(request):
    return create_random_partition(*request.param)


def test_located_cell_contains_each_interior_point_and_corner(partition):
    corners = [
        np.where(is_upper, partition.upper, partition.lower)
        for is_upper in product((False, True), repeat=partition.dim)
    ]
    points = np.vstack([np.random.default_rng(0).random((500, partition.dim)), *corners])
    is_inside = ((points[:, None] >= partition.lower) & (points[:, None] <= partition.upper)).all(2)
    assert_array_equal(is_inside[range(len(points)), partition.locate(points)], is_inside.any(1))


def test_local_coordinates_round_trip_and_are_exact_on_faces(partition):
    cells = np.arange(len(partition))
    local = np.random.default_rng(0).uniform(-1, 1, partition.lower.shape)
    assert_allclose(partition.to_local(cells, partition.to_global(cells, local)), local, atol=1e-10)
    assert_array_equal(partition.to_global(cells, np.ones_like(local)), partition.upper)
    assert_array_equal(partition.to_global(cells, -np.ones_like(local)), partition.lower)


@pytest.mark.parametrize("is_periodic", [False, True])
def test_faces_match_a_search_of_all_pairs(partition, is_periodic):
    for axis in range(partition.dim):
        starts, ends, expected = partition.lower[:, axis], partition.upper[:, axis], []
        for i, j in product(range(len(partition)), repeat=2):
            is_wrapped = is_periodic and ends[i] == ends.max() and starts[j] == starts.min()
            lower, upper = partition.lower[[i, j]].max(0), partition.upper[[i, j]].min(0)
            if (ends[i] == starts[j] or is_wrapped) and np.delete(upper > lower, axis).all():
                lower[axis] = upper[axis] = ends[i]
                expected.append([i, j, *lower, *upper])
        faces = partition.find_faces(axis, is_periodic)
        assert sorted(np.hstack([faces.cells.T, faces.lower, faces.upper]).tolist()) == expected


def test_single_cell_has_a_face_only_if_periodic():
    partition = Partition(np.zeros((1, 2)), np.ones((1, 2)))
    assert partition.locate(np.array([[0.5, 0.5], [2, -1]])).tolist() == [0, 0]
    assert partition.find_faces(0).cells.size == 0
    assert partition.find_faces(0, is_periodic=True).cells.tolist() == [[0], [0]]
