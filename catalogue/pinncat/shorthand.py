"""Operators, conditions and settings that several entries share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, cast

import numpy as np
lazy from torch import Tensor

from pinncat.specification.parameters import Range
from pinncat.specification.problem import Field, Reference
lazy import lagrange_ext as ext
lazy from lagrange_ext.backend import dde

Predicate = Callable[[np.ndarray, bool], bool]  # DeepXDE's `on_boundary` and `on_initial`
Noise = Annotated[float, Range(0, 0.2, "of the observations, relative to their standard deviation")]
EDGE_POINT_COUNT, EDGE_NOISE = 64, 1e-4


def everywhere(point: np.ndarray, on_boundary: bool) -> bool:
    """The predicate that selects the entire boundary."""
    return on_boundary


def at(place: float, axis: int = 0) -> Predicate:
    """Return the predicate that selects the boundary points whose coordinate `axis` is `place`."""
    return lambda point, on_boundary: on_boundary and point[axis] == place


def over_time(space: dde.geometry.Geometry, duration: float) -> dde.geometry.GeometryXTime:
    """Return the product of `space` and the time interval [0, `duration`]."""
    return dde.geometry.GeometryXTime(space, dde.geometry.TimeDomain(0, duration))


def subtract_disks(
    shape: dde.geometry.Geometry, holes: Sequence[Sequence[float]]
) -> dde.geometry.Geometry:
    """Return `shape` without the `holes`, each of which is a center's coordinates and a radius."""
    for *center, radius in holes:
        shape -= (dde.geometry.Disk if shape.dim == 2 else dde.geometry.Sphere)(center, radius)
    return shape


def laplacian(x: Tensor, u: Tensor) -> Tensor:
    """Return Δu over all coordinates, for `x` of shape (N, coords) and `u` of shape (N, 1)."""
    return cast(Tensor, sum(dde.grad.hessian(u, x, i=i, j=i) for i in range(x.shape[1])))


def spatial_laplacian(x: Tensor, u: Tensor) -> Tensor:
    """Return Δu over all coordinates but the last, which is the time."""
    return cast(Tensor, sum(dde.grad.hessian(u, x, i=i, j=i) for i in range(x.shape[1] - 1)))


def divergence(x: Tensor, flux: Tensor) -> Tensor:
    """Return ∇ · `flux`, whose columns are its components along the first coordinates."""
    return cast(Tensor, sum(dde.grad.jacobian(flux, x, i=i, j=i) for i in range(flux.shape[1])))


def spherical(x: Tensor, u: Tensor) -> Tensor:
    """Return r u'' + 2 u', which is r Δu for spherical symmetry. r is the first coordinate."""
    return x[:, :1] * dde.grad.hessian(u, x) + 2 * dde.grad.jacobian(u, x, j=0)


def slope_at(result: Any, place: float) -> float:
    """Return u'(`place`) of a `Result` with one coordinate and one output."""
    return result.evaluate(lambda x, y: dde.grad.jacobian(y, x), [place]).item()


def initial_and_boundary(geometry: dde.geometry.GeometryXTime, values: Field) -> dict[str, Any]:
    """Prescribe `values` at the initial time and on the entire boundary."""
    return {
        "initial": dde.icbc.IC(geometry, values, everywhere),
        "boundary": dde.icbc.DirichletBC(geometry, values, everywhere),
    }


def central(geometry: dde.geometry.Geometry, value: float) -> dict[str, Any]:
    """Prescribe u(0) = `value` and u'(0) = 0, as at the centre of a sphere."""
    return {
        "centre": dde.icbc.DirichletBC(geometry, lambda x: value, at(0)),
        "symmetry": dde.icbc.NeumannBC(geometry, lambda x: 0, at(0)),
    }


def vanishing_and_normalised(geometry: dde.geometry.Geometry) -> dict[str, Any]:
    """Prescribe u = 0 on the boundary and ∫u² = 1, for an eigenfunction."""
    return {
        "boundary": dde.icbc.DirichletBC(geometry, lambda x: 0, everywhere),
        "normalisation": ext.Integral(geometry, lambda x, y: y**2, 1),
    }


def spectrum(unknown: str, modes: Sequence[tuple[float, Field]]) -> Reference:
    """Combine (eigenvalue, eigenfunction) pairs, in ascending order, into one reference."""
    first, *higher = (Reference(function, {unknown: value}) for value, function in modes)
    return Reference(first.solution, first.unknowns, higher)


def synthetic(
    outputs: Sequence[str], points: np.ndarray, truth: Field, noise: float
) -> dict[str, ext.Observations]:
    """Create named observations of a solution, with the same Gaussian noise in every run.

    Args:
        outputs: The names of the observed outputs, which must be the problem's first ones.
        points: Of shape (N, coords).
        truth: The reference solution.
        noise: The noise's standard deviation, relative to that of each output's values.
    """
    conditions, generator = {}, np.random.default_rng(0)
    for i, (name, values) in enumerate(zip(outputs, truth(points).T, strict=False)):
        sigma = noise * values.std()
        noisy_values = generator.normal(values, sigma)
        conditions[f"observed {name}"] = ext.Observations(points, noisy_values, i, sigma or None)
    return conditions


def observe_on_edges(
    field: ext.UnknownField, geometry: dde.geometry.Geometry, truth: Field
) -> ext.Observations:
    """State the values of an unknown `field` on the boundary, as observations of small noise."""
    points = geometry.uniform_boundary_points(EDGE_POINT_COUNT)
    values = truth(points)
    sigma = EDGE_NOISE * abs(values).mean()
    return ext.Observations(points, values, sigma=sigma, observable=lambda x, _: field.value(x))


def lanets(
    depth: int, width: int, boundary_points: int, samples: int, points: int
) -> dict[str, Any]:
    """Return the `paper` settings of a LaNets problem. The paper names no optimizer."""
    counts = {"boundary_points": boundary_points, "samples": samples, "points": points}
    training = {"optimizer": "adam", "epochs": 1_000, "lbfgs": 4_000}
    return {"depth": depth, "width": width, "nodes": 3, **counts, **training}
