import numpy as np
import pytest

from lagrange_ext.cells.partition import Partition
from lagrange_ext.linalg.multifrontal_qr import Leaf, MultifrontalQR

BLOCK_SIZE = 4


def factorize_random_system(seed, leaf_count, dense_count, link_count):
    """Each link touches from two to all of the leaves."""
    rng = np.random.default_rng(seed)
    pattern = np.eye(leaf_count, dtype=bool).repeat(BLOCK_SIZE + 3, 0)
    links = rng.random((link_count, leaf_count)) < rng.random((link_count, 1))
    pattern = rng.permutation(np.vstack([pattern, links[links.any(1)]]))
    blocks = rng.normal(size=(*pattern.shape, BLOCK_SIZE)) * pattern[..., None]
    dense = rng.normal(size=(len(pattern), dense_count))
    leaves = [Leaf(np.flatnonzero(column), rng.random() < 0.3) for column in pattern.T]
    edges = np.arange(leaf_count + 1.0)[:, None]
    children = Partition(edges[:-1], edges[1:]).tree.children
    factorization = MultifrontalQR(leaves, children, len(pattern), BLOCK_SIZE, dense_count)
    factorization.factorize(lambda index: blocks[leaves[index].rows, index], dense)
    return factorization, np.hstack([blocks.reshape(len(pattern), -1), dense])


def stack_unknowns(blocks, dense):
    return np.vstack([blocks.reshape(-1, blocks.shape[-1]), dense])


@pytest.mark.parametrize("link_count", [0, 3, 40])
@pytest.mark.parametrize("dense_count", [0, 2])
@pytest.mark.parametrize("leaf_count", [1, 2, 7, 16])
def test_solution_equals_dense_least_squares(leaf_count, dense_count, link_count):
    factorization, matrix = factorize_random_system(0, leaf_count, dense_count, link_count)
    right_side = np.random.default_rng(1).normal(size=(len(matrix), 3))
    actual = stack_unknowns(*factorization.solve(right_side))
    assert actual == pytest.approx(np.linalg.lstsq(matrix, right_side)[0], abs=1e-11)


@pytest.mark.parametrize("seed", range(3))
def test_inverse_columns_equal_those_of_the_normal_matrix(seed):
    factorization, matrix = factorize_random_system(seed, 9, 3, 20)
    actual = stack_unknowns(*factorization.compute_inverse_columns())
    assert actual == pytest.approx(np.linalg.inv(matrix.T @ matrix)[:, -3:], abs=1e-12)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("leaf_count", [8, 13])
def test_leaves_with_one_label_share_their_factors(leaf_count, dtype):
    """A ring of equal blocks, each of which has two links to the next."""
    rng, own_count = np.random.default_rng(0), BLOCK_SIZE + 1
    block = (rng.normal(size=(own_count + 4, BLOCK_SIZE, 2)) @ [1, 1j]).astype(complex)
    block = block if dtype is complex else block.real
    row_count = (own_count + 2) * leaf_count
    rows = [((own_count + 2) * i + np.arange(len(block))) % row_count for i in range(leaf_count)]
    matrix = np.zeros((row_count, leaf_count, BLOCK_SIZE), dtype)
    for index, part in enumerate(rows):
        matrix[part, index] = block
    edges = np.arange(leaf_count + 1.0)[:, None]
    children = Partition(edges[:-1], edges[1:]).tree.children
    shared, separate = (
        MultifrontalQR([Leaf(part, label=label) for part in rows], children, row_count, BLOCK_SIZE)
        for label in (0, None)
    )
    shared.factorize(lambda _: block, np.empty((row_count, 0)))
    right_side = rng.normal(size=(row_count, 2)).astype(dtype)
    expected = np.linalg.lstsq(matrix.reshape(row_count, -1), right_side)[0]
    assert stack_unknowns(*shared.solve(right_side)) == pytest.approx(expected, abs=1e-11)
    assert shared.flops < 0.6 * separate.flops
