"""The cases of PINNacle that are no entries: they need its files, or have no other reference.

Source: Hao and others, arXiv:2306.08827, and github.com/i207M/PINNacle at 6f8d69c.
`data` is a directory with the files of its `ref/`.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

import lagrange_ext as ext
import pinncat
from lagrange_ext.backend import dde
from pinncat.problems.burgers import burgers
from pinncat.shorthand import (
    at,
    divergence,
    everywhere,
    laplacian,
    observe_on_edges,
    over_time,
    spatial_laplacian,
    subtract_disks,
)

PI = np.pi
INTERFACE_MODE_COUNT = 20
INPUT_FILES = "poisson_a_coef", "poisson_f_coef", "heat_2d_coef_256", "heatinv_points"


@cache
def read_data(data, name):
    """Read PINNacle's file `name`.dat, or its gzipped copy."""
    return np.loadtxt(Path(data, f"{name}.dat"), comments="%")  # NumPy also tries .gz


def create_square(lower, upper):
    return dde.geometry.Rectangle([lower, lower], [upper, upper])


def compute_gradient(x, u):
    """The gradient in the two spatial coordinates, (N, 2)."""
    return dde.grad.jacobian(u, x, i=0)[:, :2]


def create_zero_conditions(geometry):
    return {
        "initial": dde.icbc.IC(geometry, lambda x: 0, everywhere),
        "walls": dde.icbc.DirichletBC(geometry, lambda x: 0, everywhere),
    }


def burgers_1d():
    """The entry `burgers`, without its hard constraint and its choice of architecture."""
    return replace(burgers(), hard_constraint=None, settings={})


def burgers_2d_periodic(seed: int = 0):
    geometry = over_time(create_square(0, 1), 1)
    wavenumbers = 2 * PI * np.mgrid[:4, :4].reshape(2, -1)
    generator = np.random.default_rng(seed)

    def create_initial_values():
        """A constant in [-1, 1] plus random waves whose largest value is 2."""
        amplitudes, constant = generator.normal(size=(16, 2)) @ [1, 1j], generator.uniform(-1, 1)

        def evaluate_waves(x):
            return (np.exp(1j * x[:, :2] @ wavenumbers) @ amplitudes).real[:, None]

        peak = abs(evaluate_waves(np.mgrid[:64, :64].reshape(2, -1).T / 64)).max()
        return lambda x: constant + 2 / peak * evaluate_waves(x)

    def pde(x, w):
        return [
            dde.grad.jacobian(u, x, j=2)
            + (w * compute_gradient(x, u)).sum(1, keepdim=True)
            - 0.001 * spatial_laplacian(x, u)
            for u in w.split(1, dim=1)
        ]

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs=("u", "v"),
        geometry=geometry,
        pde=pde,
        conditions={
            f"initial {name}": dde.icbc.IC(geometry, create_initial_values(), everywhere, index)
            for index, name in enumerate("uv")
        },
        periodic=("x", "y"),
    )


def poisson_3d():
    balls = [(0.4, 0.3, 0.6, 0.2), (0.6, 0.7, 0.6, 0.2), (0.2, 0.8, 0.7, 0.1), (0.6, 0.2, 0.3, 0.1)]
    block = subtract_disks(dde.geometry.Cuboid([0] * 3, [1] * 3), balls)

    def pde(x, u):
        sines, rho = torch.sin(PI * x * torch.tensor([1, 10, 5])), (x**2).sum(1, keepdim=True)
        source = 20 * torch.exp(sines.sum(1, keepdim=True)) * (rho - 1) / (rho + 1)
        source = source + 100 * sines.prod(1, keepdim=True)
        return torch.where(x[:, 2:] < 0.5, 64, 100) * u - laplacian(x, u) - source

    return pinncat.Problem(
        coords=("x", "y", "z"),
        outputs="u",
        geometry=block,
        pde=pde,
        conditions={"insulated": dde.icbc.NeumannBC(block, lambda x: 0, everywhere)},
    )


def poisson_many_materials(data: str):
    plate = create_square(-10, 10)
    conductivities = torch.tensor(read_data(data, "poisson_a_coef"))
    sources = torch.tensor(read_data(data, "poisson_f_coef").reshape(5, 5, 2, 2))

    def pde(x, u):
        indices = torch.bucketize(x, torch.tensor([-6.0, -2, 2, 6]))
        i, j = indices.T
        bump = torch.sin(PI * ((x + 10) / 4 - indices)).prod(1)
        source = sources[i, j, 0, 0] + sources[i, j, 1, 1] * bump
        return divergence(x, conductivities[i, j, None] * compute_gradient(x, u)) + source[:, None]

    return pinncat.Problem(
        coords=("x", "y"),
        outputs="u",
        geometry=plate,
        pde=pde,
        conditions={"edges": dde.icbc.RobinBC(plate, lambda x, u: -u, everywhere)},
    )


def heat_two_materials(data: str):
    """The interface is that of a truncated cosine series of the pixels, which are too many."""
    geometry = over_time(create_square(0, 1), 5)
    pixels = read_data(data, "heat_2d_coef_256")[:, 2].reshape(256, 256).T
    wavenumbers = PI * np.arange(INTERFACE_MODE_COUNT)
    projection = np.linalg.pinv(np.cos(np.outer(np.linspace(0, 1, 256), wavenumbers)))
    series = torch.tensor(projection @ pixels @ projection.T)

    def pde(points, u):
        along_x, along_y = torch.cos(points[:, :2, None] * torch.tensor(wavenumbers)).unbind(1)
        a = torch.where((along_x @ series * along_y).sum(1, keepdim=True) > 1.5, 2.0, 1.0)
        x, y, t = (PI * points).split(1, dim=1)
        source = 200 * torch.sin(x) * torch.sin(5 * y) * torch.sin(t)
        diffusion = divergence(points, a * compute_gradient(points, u))
        return dde.grad.jacobian(u, points, j=2) - diffusion - source

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs="u",
        geometry=geometry,
        pde=pde,
        conditions=create_zero_conditions(geometry),
    )


def heat_exchanger():
    large = [(x, y, 1) for x in (-4, 4) for y in (-9, -3, 3, 9)] + [(0, y, 1) for y in (-6, 0, 6)]
    small = [(x, y, 0.4) for x in (-3.2, 3.2) for y in (-6, 0, 6)]
    geometry = over_time(
        subtract_disks(dde.geometry.Rectangle([-8, -12], [8, 12]), large + small), 3
    )

    def create_condition(temperature, is_selected):
        return dde.icbc.RobinBC(
            geometry, lambda x, u: temperature - u, lambda x, on: on and is_selected(x)
        )

    def is_near(holes):
        centers, radius = np.array(holes)[:, :2], holes[0][2]
        return lambda x: np.linalg.norm(x[:2] - centers, axis=1).min() < radius + 0.1

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs="u",
        geometry=geometry,
        pde=lambda x, u: dde.grad.jacobian(u, x, j=2) - spatial_laplacian(x, u),
        conditions={
            "initial": dde.icbc.IC(geometry, lambda x: 0, everywhere),
            "large pipes": create_condition(5, is_near(large)),
            "small pipes": create_condition(1, is_near(small)),
            "walls": create_condition(0.1, lambda x: abs(x[0]) > 7 or abs(x[1]) > 11),
        },
    )


def compute_flow_residuals(x, y):
    """The steady Navier-Stokes equations at a viscosity of 0.01, for y = (u, v, p)."""
    velocity, pressure_gradient = y[:, :2], compute_gradient(x, y[:, 2:])
    momentum = [
        (velocity * compute_gradient(x, u)).sum(1, keepdim=True)
        + pressure_gradient[:, index : index + 1]
        - 0.01 * sum(dde.grad.hessian(u, x, i=i, j=i) for i in range(2))
        for index, u in enumerate(velocity.split(1, dim=1))
    ]
    return [*momentum, divergence(x, velocity)]


def create_channel_conditions(geometry, length, evaluate_inflow):
    """An inflow at x = 0, no slip on the walls, and ν ∂w/∂n = p n at x = `length`."""

    def is_wall(x, on):
        return on and 0 < x[0] < length

    def compute_normal_traction(x, y, _):
        return 0.01 * dde.grad.jacobian(y, x, i=0, j=0) - y[:, 2:]

    return {
        "inflow u": dde.icbc.DirichletBC(geometry, evaluate_inflow, at(0), 0),
        "inflow v": dde.icbc.DirichletBC(geometry, lambda x: 0, at(0), 1),
        "walls u": dde.icbc.DirichletBC(geometry, lambda x: 0, is_wall, 0),
        "walls v": dde.icbc.DirichletBC(geometry, lambda x: 0, is_wall, 1),
        "outflow u": dde.icbc.OperatorBC(geometry, compute_normal_traction, at(length)),
        "outflow v": dde.icbc.NeumannBC(geometry, lambda x: 0, at(length), 1),
    }


def lid_driven_flow():
    """The pressure is left free up to a constant."""
    box = create_square(0, 1)

    def evaluate_lid_speed(x):
        return 4 * x[:, :1] * (1 - x[:, :1]) * (x[:, 1:] == 1)

    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u", "v", "p"),
        geometry=box,
        pde=compute_flow_residuals,
        conditions={
            "walls u": dde.icbc.DirichletBC(box, evaluate_lid_speed, everywhere, 0),
            "walls v": dde.icbc.DirichletBC(box, lambda x: 0, everywhere, 1),
        },
    )


def backward_step():
    channel = dde.geometry.Polygon([[0, 0], [4, 0], [4, 2], [2, 2], [2, 1], [0, 1]])
    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u", "v", "p"),
        geometry=channel,
        pde=compute_flow_residuals,
        conditions=create_channel_conditions(channel, 4, lambda x: 4 * x[:, 1:] * (1 - x[:, 1:])),
    )


def pulsating_flow():
    geometry = over_time(dde.geometry.Rectangle([0, 0], [2, 1]), 5)

    def pde(x, y):
        x_momentum, y_momentum, continuity = compute_flow_residuals(x, y)
        u_t, v_t = (dde.grad.jacobian(y, x, i=i, j=2) for i in range(2))
        force = -torch.sin(PI * x).prod(1, keepdim=True)
        return [u_t + x_momentum, v_t + y_momentum - force, continuity]

    def evaluate_inflow(x):
        return np.sin(PI * x[:, 1:2]) * np.sin(PI * x[:, 2:] * [1, 3, 5]).sum(1, keepdims=True)

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs=("u", "v", "p"),
        geometry=geometry,
        pde=pde,
        conditions=create_channel_conditions(geometry, 2, evaluate_inflow)
        | {
            f"initial {name}": dde.icbc.IC(geometry, lambda x: 0, everywhere, index)
            for index, name in enumerate("uv")
        },
    )


def wave_two_materials(seed: int = 0):
    geometry = over_time(create_square(-1, 1), 5)
    orders = np.mgrid[:6, :6].reshape(2, -1)[:, 1:]
    amplitudes = np.random.default_rng(seed).normal(size=35) / (PI**2 * (orders**2).sum(0) + 9)

    def pde(x, u):
        modes = torch.cos(PI / 2 * (x[:, :2, None] + 1) * torch.tensor(orders)).prod(1)
        c = torch.where(modes @ torch.tensor(amplitudes)[:, None] > 0, 12.0, 1.0)
        return dde.grad.hessian(u, x, i=2, j=2) - divergence(x, c * compute_gradient(x, u))

    def evaluate_pulse(x):
        return np.exp(-((x[:, :1] + 0.5) ** 2 + x[:, 1:2] ** 2) / 0.18)

    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs="u",
        geometry=geometry,
        pde=pde,
        conditions={
            "initial": dde.icbc.IC(geometry, evaluate_pulse, everywhere),
            "at rest": dde.icbc.OperatorBC(
                geometry, lambda x, u, _: dde.grad.jacobian(u, x, j=2), lambda x, _: x[2] == 0
            ),
            "walls": dde.icbc.NeumannBC(geometry, lambda x: 0, everywhere),
        },
    )


def heat_inverse(data: str):
    geometry = over_time(create_square(-1, 1), 1)
    a = pinncat.UnknownField(("x", "y"), start=2, positive=True)
    outer_values = pinncat.UnknownField(("x", "y", "t"), start=0)  # at the start and on the walls

    def evaluate_diffusivity(x):
        return 2 + np.sin(PI * x[:, :2]).prod(1, keepdims=True)

    def evaluate_temperature(x):
        return np.exp(-x[:, 2:]) * (evaluate_diffusivity(x) - 2)

    def pde(x, u):
        sines, cosines = torch.sin(PI * x[:, :2]), torch.cos(PI * x[:, :2])
        s, slope = sines.prod(1, keepdim=True), ((PI * cosines * sines.flip(1)) ** 2).sum(1, True)
        source = torch.exp(-x[:, 2:]) * ((4 * PI**2 - 1) * s + 2 * PI**2 * s**2 - slope)
        diffusion = divergence(x, a.value(x) * compute_gradient(x, u))
        return dde.grad.jacobian(u, x, j=2) - diffusion - source

    def compute_mismatch(x, u, _):
        return u - outer_values.value(x)

    sensors = read_data(data, "heatinv_points")
    temperatures = np.random.default_rng(0).normal(evaluate_temperature(sensors), 0.1)
    return pinncat.Problem(
        coords=("x", "y", "t"),
        outputs="u",
        geometry=geometry,
        pde=pde,
        conditions={
            "start": dde.icbc.OperatorBC(geometry, compute_mismatch, lambda x, _: x[2] == 0),
            "walls": dde.icbc.OperatorBC(geometry, compute_mismatch, everywhere),
            "observed u": ext.Observations(sensors, temperatures, sigma=0.1),
            "observed a": observe_on_edges(a, geometry, evaluate_diffusivity),
        },
        unknown_fields={"a": a, "outer_values": outer_values},
        reference=pinncat.Reference(evaluate_temperature, fields={"a": evaluate_diffusivity}),
    )
