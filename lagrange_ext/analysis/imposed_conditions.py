"""How many independent conditions a problem imposes at each boundary point."""

import numpy as np
import torch
from scipy.spatial import KDTree

from lagrange_ext.analysis.symbol import compute_term_units
from lagrange_ext.approximation.protocols import Iterate, evaluate_jet
from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.assembly.residual_blocks import ResidualBlock
from lagrange_ext.autodiff.taylor import MultiIndexSet
from lagrange_ext.backend import dde
from lagrange_ext.geometry.queries import has_time

MIN_DATA_POINTS = 5  # of a point set that can replace a condition
POINTS_PER_PATTERN, UNCOVERED_POINT_COUNT = 12, 100
PERIODIC_CONDITION_COUNT = 100  # periodic features match the derivatives of every order
COINCIDENCE_DISTANCE = 1e-6  # in box fractions
RANK_TOL = 1e-12  # on the singular values of normalized rows
BUILT_IN_RTOL = 1e-6  # of the output scale


class ImposedConditions:
    """Counts the conditions on some outputs. An argument `indices` selects from `points`.

    Args:
        outputs: Their indices.
        points: On the boundary: (N, dim).
        normals: Inward, in box fractions: (N, dim).

    Attributes:
        pair_counts: The number of conditions that join each point to another: (N,).
        images: That other point, or else the point itself: (N, dim).
    """

    def __init__(
        self,
        problem: LeastSquaresProblem,
        outputs: list[int],
        points: np.ndarray,
        normals: np.ndarray,
    ) -> None:
        self._problem, self._outputs = problem, outputs
        self._points, self._normals = points, normals
        self._is_lateral = ~problem.domain.is_initial(normals)
        # Training adds points to the blocks; the counts refer to the present ones.
        self._block_points = {b: b.points for b in problem.conditions if b.may_constrain(outputs)}
        tree = KDTree(problem.domain.to_fractions(points))
        self._masks = {
            block: self._find_covered_points(block, tree)
            for block, groups in self._block_points.items()
            if len(groups) == 1
        }
        self.pair_counts, self.images = self._find_periodic_pairs()

    def select_representatives(self) -> np.ndarray:
        """The indices of a few points for each set of conditions, and of more without any."""
        flags = np.column_stack([~self._is_lateral, self.pair_counts > 0, *self._masks.values()])
        patterns, selected = flags @ np.random.random(flags.shape[1]), []
        for pattern in np.unique(patterns):
            indices = np.random.permutation(np.flatnonzero(patterns == pattern))
            selected.append(indices[: POINTS_PER_PATTERN if pattern else UNCOVERED_POINT_COUNT])
        return np.concatenate(selected)

    def count_local(self, iterate: Iterate, indices: np.ndarray) -> np.ndarray:
        """The rank of the conditions that hold at each point, periodic ones aside."""
        domain, matrices = self._problem.domain, []
        terms = MultiIndexSet(domain.dim, [i for block in self._masks for i in block.terms.indices])
        units = compute_term_units(terms, domain.extent)
        scale = iterate.output_scale.numpy(force=True) / units[:, None]
        ranks = np.zeros(len(indices), dtype=int)
        for block, mask in self._masks.items():
            is_covered = mask[indices]
            if block.is_fixed:
                ranks += is_covered * (domain.dim > 1) * _count_components(block)
            elif is_covered.any():
                points = self._points[indices][is_covered]
                rows = self._problem.create_evaluator(block, points[None]).linearize(iterate)
                component_count = len(rows.residual)
                matrix = np.zeros((len(indices), component_count, *scale.shape))
                target = np.ix_(is_covered, range(component_count), terms.get_indices(rows.terms))
                matrix[target] = rows.sensitivity.numpy(force=True).transpose(3, 0, 1, 2)
                matrices.append((matrix * scale)[..., self._outputs].reshape(*matrix.shape[:2], -1))
        if not matrices:
            return ranks
        matrix = np.nan_to_num(np.concatenate(matrices, 1), nan=1.0, posinf=1.0, neginf=1.0)
        matrix /= np.abs(matrix).max(2, keepdims=True) + 1e-300
        return ranks + np.linalg.matrix_rank(matrix, tol=RANK_TOL)

    def count_nonlocal(self) -> int:
        """The rows of point sets, integrals, periodic conditions and those on the interior."""
        return sum(
            points.shape[1] * _count_components(block)
            for block, points in self._block_points.items()
            if not block.has_predicate or block.selects_interior
        )

    def count_final(self) -> int:
        """The number of conditions at the final time."""
        to_fractions = self._problem.domain.to_fractions
        times = (to_fractions(points)[..., -1] for points in self._block_points.values())
        return sum(bool(np.median(time) > 1 - COINCIDENCE_DISTANCE) for time in times)

    def count_built_in(self, iterate: Iterate, indices: np.ndarray) -> np.ndarray:
        """The conditions that a random iterate meets: periodicity, or a zero normal derivative."""
        domain = self._problem.domain
        points, normals = self._points[indices], self._normals[indices]
        terms = MultiIndexSet(domain.dim, map(tuple, np.eye(domain.dim, dtype=int)))
        is_normal_axis = np.abs(normals) == 1
        mirrored = np.where(is_normal_axis, domain.lower + domain.upper - points, points)
        iterate = iterate.randomize()
        jet, mirrored_jet = (
            evaluate_jet(iterate, torch.as_tensor(x), terms).numpy(force=True)
            for x in (points, mirrored)
        )
        tolerance = BUILT_IN_RTOL * np.abs(iterate.output_scale.numpy(force=True))[:, None]
        is_equal = (np.abs(jet - mirrored_jet)[0] < tolerance).all(0)
        directions = (normals * domain.extent) @ np.transpose(terms.indices[1:])
        normal_derivatives = np.einsum("top,pt->op", jet[1:], directions)
        neumann_counts = (abs(normal_derivatives) < tolerance)[self._outputs].sum(0)
        return np.where(is_equal & is_normal_axis.any(1), PERIODIC_CONDITION_COUNT, neumann_counts)

    def measure_data_distances(self, indices: np.ndarray) -> np.ndarray:
        """The normal distance to the nearest interior datum; infinite if there are too few."""
        domain = self._problem.domain
        parts = [
            points[0]
            for block, points in self._block_points.items()
            if block.is_observed or block.selects_interior
        ]
        data = domain.to_fractions(np.concatenate([self._points[:0], *parts]))
        if has_time(domain.geometry):  # initial data do not determine later boundary values
            data = data[data[:, -1] > COINCIDENCE_DISTANCE]
        if len(data) < MIN_DATA_POINTS:
            return np.full(len(indices), np.inf)
        points, normals = domain.to_fractions(self._points[indices]), self._normals[indices]
        offsets = data[KDTree(data).query(points)[1]] - points
        return np.abs((offsets * normals).sum(1))

    def _find_covered_points(self, block: ResidualBlock, tree: KDTree) -> np.ndarray:
        """The mask of the tree's points at which the block holds. A point set covers its gaps."""
        points = self._problem.domain.to_fractions(self._block_points[block][0])
        is_covered = np.zeros(tree.n, bool)
        if block.is_boundary:
            distances, nearest = tree.query(points, distance_upper_bound=COINCIDENCE_DISTANCE)
            is_covered[nearest[np.isfinite(distances)]] = True
        elif len(points) >= MIN_DATA_POINTS and not block.is_observed:
            block_tree = KDTree(points)
            distances, nearest = block_tree.query(tree.data)
            spacings = block_tree.query(points[nearest], [MIN_DATA_POINTS])[0][:, 0]
            is_covered = distances < 2 * spacings
        return is_covered

    def _find_periodic_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        points, is_lateral = self._points, self._is_lateral
        counts, images = np.zeros(len(points), dtype=int), points.copy()
        for block in self._block_points:
            condition = block.condition
            if block.is_periodic:
                partners = condition.geom.periodic_point(points, condition.component_x)
                is_paired = block.predicate(points, is_lateral)
                is_paired = is_paired | block.predicate(partners, is_lateral)
                is_paired = is_paired.ravel() & (partners != points).any(1)
                counts, images[is_paired] = counts + is_paired, partners[is_paired]
            elif isinstance(condition, dde.icbc.Interface2DBC):
                for predicate in (condition.on_boundary1, condition.on_boundary2):
                    counts += 2 * predicate(points, is_lateral).ravel()
        return counts, images


def _count_components(block: ResidualBlock) -> int:
    """The outputs that the condition names, or 1 for an operator."""
    return max(len(block.output_indices), 1)
