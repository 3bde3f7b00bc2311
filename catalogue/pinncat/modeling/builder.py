"""From a problem and its settings to the network and the data of a `dde.Model`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

import lagrange_ext as ext
from lagrange_ext.backend import dde
from pinncat.errors import InputError
from pinncat.modeling.model import ObservablePDE, ObservableTimePDE
from pinncat.specification.problem import Problem
from pinncat.specification.settings import PIECEWISE, Settings

# The baseline's defaults are those of DeepXDE's Burgers example.
BASELINE_DEPTH, BASELINE_WIDTH = 3, 20
BASELINE_POINT_COUNT, BASELINE_POINT_COUNT_1D = 2540, 200
# The depth and width for Gauss-Newton. Each output adds one unit to the width.
DEFAULT_SHAPE, DEFAULT_SHAPE_1D = (4, 9), (3, 7)
# Interior and boundary points that satisfy DeepXDE. `lagrange_ext.train` samples its own.
PLACEHOLDER_POINT_COUNTS = 1, 6

type FeatureMap = Callable[[Tensor], Tensor]  # from points (N, coords) to features (N, features)


@dataclass(frozen=True)
class NetworkLayout:
    """What rebuilds a saved network, together with its weights and the problem's aids."""

    coords: Sequence[str]
    outputs: Sequence[str]
    lower: Sequence[float]  # corners of the bounding box
    upper: Sequence[float]
    nodes: int | None  # this and the next are None for the architecture piecewise
    activation: str | None
    aids: Sequence[str]
    periodic: Sequence[int] = ()  # indexes into `coords`


def create_layout(problem: Problem, settings: Settings) -> NetworkLayout:
    """Describe the inputs and outputs of the network for `problem`."""
    lower, upper = ext.get_bounds(problem.geometry)
    is_piecewise = settings.architecture == PIECEWISE
    aids = [name for name in problem.aids if not (is_piecewise and name == "features")]
    if problem.periodic and settings.nodes == 2:
        raise InputError("A periodic coordinate needs 3 nodes or more, or 0, but nodes is 2.")
    return NetworkLayout(
        coords=list(problem.coords),
        outputs=list(problem.outputs),
        lower=lower.tolist(),
        upper=upper.tolist(),
        nodes=None if is_piecewise else settings.nodes,
        activation=None if is_piecewise else settings.activation,
        aids=aids if settings.aids else [],
        periodic=[problem.coords.index(name) for name in problem.periodic],
    )


def choose_hidden_sizes(problem: Problem, settings: Settings) -> list[int]:
    """Return the width of each hidden layer: from `settings`, or else the optimizer's default."""
    if settings.is_baseline:
        depth, width = BASELINE_DEPTH, BASELINE_WIDTH
    else:
        depth, width = DEFAULT_SHAPE_1D if len(problem.coords) == 1 else DEFAULT_SHAPE
        width += len(problem.outputs)
    return [settings.width or width] * (settings.depth or depth)


def build_network(
    layout: NetworkLayout, problem: Problem | None, hidden_sizes: Sequence[int]
) -> ext.Network:
    """Build a randomly initialized network. `problem` supplies the aids that `layout` names."""
    assert layout.activation is not None
    extra_features = problem.features if problem and "features" in layout.aids else None
    features: FeatureMap
    if layout.nodes:
        features = ext.LagrangeFeatures(
            layout.lower, layout.upper, layout.nodes, extra_features, layout.periodic
        )
    else:
        features = _create_scaled_features(layout, extra_features)
    test_points = torch.as_tensor(np.linspace(layout.lower, layout.upper, 5)[1:-1])
    if extra_features is not None:
        shape = getattr(extra_features(test_points), "shape", ())
        if shape[:-1] != (len(test_points),):
            raise InputError("features(x) must return a tensor with one row for each point.")
    layer_sizes = [features(test_points).shape[1], *hidden_sizes, len(layout.outputs)]
    network = ext.Network(layer_sizes, layout.activation)
    network.apply_feature_transform(features)
    if problem and "hard_constraint" in layout.aids:
        network.apply_output_transform(problem.hard_constraint)
    return network


def build_piecewise_network(
    layout: NetworkLayout, problem: Problem | None
) -> ext.PiecewiseLagrange:
    """Build a piecewise polynomial without cells. `problem` supplies the hard constraint."""
    network = ext.PiecewiseLagrange(len(layout.outputs), layout.periodic)
    if problem and "hard_constraint" in layout.aids:
        network.apply_output_transform(problem.hard_constraint)
    return network


def build_data(
    problem: Problem,
    settings: Settings,
    observations: Sequence[ext.Observations],
    sampler: str = "Hammersley",
) -> ObservablePDE:
    """Combine the equation, its conditions and `observations`, and sample the baseline's points.

    `sampler` is a `train_distribution` of `dde.data.PDE`.
    """
    conditions = [ext.wrap_condition(c) for c in [*problem.conditions.values(), *observations]]
    is_interval = problem.geometry.dim == 1
    if settings.is_baseline:
        default_count = BASELINE_POINT_COUNT_1D if is_interval else BASELINE_POINT_COUNT
        interior_count, boundary_count = settings.points or default_count, settings.boundary_points
    else:
        (interior_count, boundary_count), sampler = PLACEHOLDER_POINT_COUNTS, "pseudo"
    if any(isinstance(condition, dde.icbc.Interface2DBC) for condition in conditions):
        boundary_count, sampler = settings.boundary_points, "uniform"  # it pairs points by order
    arguments = problem.geometry, problem.pde, conditions, interior_count
    data: ObservablePDE
    if isinstance(problem.geometry, dde.geometry.GeometryXTime):
        data = ObservableTimePDE(
            *arguments,
            num_boundary=boundary_count // 2,
            num_initial=boundary_count - boundary_count // 2,
            train_distribution=sampler,
        )
    else:
        data = ObservablePDE(
            *arguments,
            num_boundary=2 if is_interval else boundary_count,
            train_distribution=sampler,
        )
    for name, point_count in zip(problem.conditions, data.num_bcs, strict=False):
        if settings.is_baseline and not point_count:  # DeepXDE would stop silently, on a NaN
            raise InputError(f"No point meets condition {name!r}. Check its predicate.")
    return data


def _create_scaled_features(layout: NetworkLayout, extra_features: FeatureMap | None) -> FeatureMap:
    """Map each coordinate to s in [-1, 1], and a periodic one further to (cos πs, sin πs)."""
    lower, upper = torch.tensor(layout.lower), torch.tensor(layout.upper)

    def compute_features(x: Tensor) -> Tensor:
        scaled = (2 * x - (lower + upper)) / (upper - lower)
        columns = list(scaled.split(1, dim=1))
        for axis in layout.periodic:
            angle = np.pi * columns[axis]
            columns[axis] = torch.cat([torch.cos(angle), torch.sin(angle)], 1)
        return torch.cat(columns if extra_features is None else [*columns, extra_features(x)], 1)

    return compute_features
