from functools import partial
from typing import Annotated

import numpy as np
lazy from torch import Tensor

import pinncat
from pinncat.shorthand import at, laplacian
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)
Reynolds = Annotated[float, pinncat.Range(1, 40, "Reynolds number; the flow is steady")]
LENGTH, HEIGHT, DIAMETER, MAX_INFLOW = 2.2, 0.41, 0.1, 0.3


def cylinder(reynolds: Reynolds = 20.0) -> pinncat.Problem:
    """Steady flow past a cylinder in a channel, from the Navier-Stokes equations.

    (u · ∇) u + ∇p = ν Δu and ∇ · u = 0 on [0, 2.2] × [0, 0.41] without the disk of radius 0.05 at
    (0.2, 0.2), with ν = 0.02 / Re. The inflow is parabolic with maximum 0.3, the walls and the
    cylinder have no slip, and the outflow has ν ∂u/∂n = p n. There is no reference field. At
    Re = 20, the published `pressure_difference`, p(0.15, 0.2) - p(0.25, 0.2), is 0.11752016697.
    The coefficients of `drag` and `lift` are 5.57953523384 and 0.010618948146. The lift is a
    small difference of forces, so `tol` is 1e-5.

    Source: Schäfer and Turek, doi:10.1007/978-3-322-89849-4_39, case 2D-1; the digits are
    those of Nabh's thesis (Heidelberg, 1998).
    """
    viscosity = 2 / 3 * MAX_INFLOW * DIAMETER / reynolds
    obstacle = dde.geometry.Disk([0.2, 0.2], DIAMETER / 2)
    channel = dde.geometry.Rectangle([0, 0], [LENGTH, HEIGHT]) - obstacle

    def pde(x: Tensor, y: Tensor) -> list[Tensor]:
        u, v, p = y.split(1, dim=1)
        (u_x, u_y), (v_x, v_y), (p_x, p_y) = (
            dde.grad.jacobian(output, x, i=0).split(1, dim=1) for output in (u, v, p)
        )
        x_momentum = u * u_x + v * u_y + p_x - viscosity * laplacian(x, u)
        y_momentum = u * v_x + v * v_y + p_y - viscosity * laplacian(x, v)
        return [x_momentum, y_momentum, u_x + v_y]

    def evaluate_inflow(x: np.ndarray) -> np.ndarray:
        return 4 * MAX_INFLOW * x[:, 1:] * (HEIGHT - x[:, 1:]) / HEIGHT**2

    def is_wall(point: np.ndarray, on_boundary: bool) -> bool:
        return on_boundary and 0 < point[0] < LENGTH

    def compute_normal_traction(x: Tensor, y: Tensor, _: np.ndarray) -> Tensor:
        return viscosity * dde.grad.jacobian(y, x, i=0, j=0) - y[:, 2:]

    def compute_pressure_difference(result: pinncat.Result) -> float:
        front, back = result.predict([[0.15, 0.2], [0.25, 0.2]])[:, 2]
        return float(front - back)

    def compute_force_coefficient(axis: int, result: pinncat.Result) -> float:
        def compute_traction(x: Tensor, y: Tensor, normal: Tensor) -> Tensor:
            shear = viscosity * (dde.grad.jacobian(y, x, i=axis) * normal).sum(1)
            return y[:, 2] * normal[:, axis] - shear

        force = result.integrate(
            compute_traction, on=lambda x, on: is_wall(x, on) and 0 < x[1] < HEIGHT
        )
        return 2 * force / ((2 / 3 * MAX_INFLOW) ** 2 * DIAMETER)

    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u", "v", "p"),
        geometry=channel,
        pde=pde,
        conditions={
            "inflow u": dde.icbc.DirichletBC(channel, evaluate_inflow, at(0), 0),
            "inflow v": dde.icbc.DirichletBC(channel, lambda x: 0, at(0), 1),
            "walls u": dde.icbc.DirichletBC(channel, lambda x: 0, is_wall, 0),
            "walls v": dde.icbc.DirichletBC(channel, lambda x: 0, is_wall, 1),
            "outflow u": dde.icbc.OperatorBC(channel, compute_normal_traction, at(LENGTH)),
            "outflow v": dde.icbc.NeumannBC(channel, lambda x: 0, at(LENGTH), 1),
        },
        derived={
            "pressure_difference": compute_pressure_difference,
            "drag": partial(compute_force_coefficient, 0),
            "lift": partial(compute_force_coefficient, 1),
        },
        settings={"tol": 1e-5},
        streamlines=("u", "v"),
    )
