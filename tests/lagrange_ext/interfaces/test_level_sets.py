import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lagrange_ext.cells.partition import Partition
from lagrange_ext.interfaces.level_sets import fit_level_sets

BOX = Partition(np.array([[-1.0, 2.0]]), np.array([[1.0, 3.0]]))


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_regions_of_overlapping_circles_match_their_signs_up_to_rounding(seed):
    generator = np.random.default_rng(seed)
    centers = generator.uniform([-0.5, 2.3], [0.5, 2.7], (3, 2))
    radii = 10 ** generator.uniform(-3, -0.3, 3)

    def evaluate(points):
        return np.linalg.norm(points[:, None] - centers, axis=2) - radii

    level_sets = fit_level_sets(evaluate, BOX, limits_slots=True)
    points, normals, functions, _ = level_sets.surface
    assert set(functions) == {0, 1, 2}
    assert np.abs(evaluate(points)[range(len(points)), functions]).max() < 1e-11
    offsets = points - centers[functions]
    np.testing.assert_allclose(np.abs((normals * offsets).sum(1)), radii[functions], 1e-7)
    probes = np.vstack([points + 1e-10 * normals, points - 1e-10 * normals])
    pairs = np.column_stack(
        [level_sets.create_region_map().classify(probes), (evaluate(probes) > 0) @ [1, 2, 4]]
    )
    distinct = np.unique(pairs, axis=0)
    assert len(distinct) == len(set(distinct[:, 0])) == len(set(distinct[:, 1]))


def test_a_function_that_jumps_through_zero_fails_alone():
    def evaluate(points):
        return np.column_stack([np.sign(points.sum(1) - 2.4), points[:, 0] - points[:, 1] + 2.5])

    assert fit_level_sets(evaluate, BOX, limits_slots=False).is_failed.tolist() == [True, False]
