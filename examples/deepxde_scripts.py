"""Ordinary DeepXDE scripts, up to the lines that compile and train.

Their equations, sizes and schedules are those of DeepXDE's examples (github.com/lululxvi/deepxde),
and float32 stays the default. The two fits observe computed solutions in place of its data files.
"""

from collections.abc import Callable
from typing import NamedTuple

import lagrange_ext  # noqa: F401  # isort: skip  # chooses the backend
import deepxde as dde
import numpy as np
import torch
from scipy.integrate import solve_ivp
from scipy.interpolate import RectBivariateSpline

from pinncat.references.cole_hopf import solve_burgers


class Script(NamedTuple):
    """`solution` gives the leading outputs; a pressure that is free is left out of it."""

    model: dde.Model
    solution: Callable
    iterations: int  # of Adam
    uses_lbfgs: bool = False
    variables: tuple = ()
    expected_values: tuple = ()
    loss_weights: list | None = None

    def measure_error(self):
        """The largest relative error: of an output in the L2 norm, or of a variable."""
        points = self.model.data.geom.random_points(5000)
        expected = self.solution(points.astype(float))
        difference = self.model.predict(points)[:, : expected.shape[1]] - expected
        errors = np.linalg.norm(difference, axis=0) / np.linalg.norm(expected, axis=0)
        values = np.array([variable.item() for variable in self.variables])
        return np.append(errors, np.abs(values / self.expected_values - 1)).max()


def on_boundary(x, on):
    return on


def create_network(*sizes, activation="tanh"):
    return dde.nn.FNN(list(sizes), activation, "Glorot uniform")


def create_time_data(solution, pde, counts):
    geometry = dde.geometry.GeometryXTime(
        dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1)
    )
    initial = dde.icbc.IC(geometry, solution, on_boundary)
    boundary = dde.icbc.DirichletBC(geometry, lambda x: 0, on_boundary)
    return dde.data.TimePDE(geometry, pde, [initial, boundary], *counts)


def select_output(function, index):
    return lambda x: function(x)[:, index : index + 1]


def compute_flow_residuals(x, y, inertia, viscosity):
    """Of the Navier-Stokes equations. The last output is the pressure."""
    axes = range(y.shape[1] - 1)
    residuals = [
        dde.grad.jacobian(y, x, i=i, j=len(axes))
        + inertia * sum(y[:, j : j + 1] * dde.grad.jacobian(y, x, i=i, j=j) for j in axes)
        + dde.grad.jacobian(y, x, i=len(axes), j=i)
        - viscosity * sum(dde.grad.hessian(y, x, component=i, i=j, j=j) for j in axes)
        for i in axes
    ]
    return [*residuals, sum(dde.grad.jacobian(y, x, i=i, j=i) for i in axes)]


def poisson():
    def solution(x):
        return np.sin(np.pi * x)

    def pde(x, y):
        return dde.grad.hessian(y, x) + np.pi**2 * torch.sin(np.pi * x)

    line = dde.geometry.Interval(-1, 1)
    ends = dde.icbc.DirichletBC(line, solution, on_boundary)
    data = dde.data.PDE(line, pde, ends, 16, 2, solution=solution, num_test=100)
    return Script(dde.Model(data, create_network(1, 50, 50, 50, 1)), solution, 10_000)


def diffusion():
    def solution(x):
        return np.sin(np.pi * x[:, :1]) * np.exp(-x[:, 1:])

    def pde(x, y):
        source = (np.pi**2 - 1) * torch.sin(np.pi * x[:, :1]) * torch.exp(-x[:, 1:])
        return dde.grad.jacobian(y, x, j=1) - dde.grad.hessian(y, x) - source

    data = create_time_data(solution, pde, (40, 20, 10))
    return Script(dde.Model(data, create_network(2, 32, 32, 32, 1)), solution, 10_000)


def helmholtz():
    def solution(x):
        return np.sin(4 * np.pi * x).prod(1, keepdims=True)

    def pde(x, y):
        laplacian = dde.grad.hessian(y, x) + dde.grad.hessian(y, x, i=1, j=1)
        return laplacian + 16 * np.pi**2 * (y + torch.sin(4 * np.pi * x).prod(1, keepdim=True))

    net = create_network(2, 150, 150, 150, 1, activation="sin")
    net.apply_output_transform(lambda x, y: (x * (1 - x)).prod(1, keepdim=True) * y)
    data = dde.data.PDE(dde.geometry.Rectangle([0, 0], [1, 1]), pde, [], 400, 80)
    return Script(dde.Model(data, net), solution, 5_000)


def burgers():
    nu = 0.01 / np.pi

    def pde(x, y):
        y_x, y_t = dde.grad.jacobian(y, x, j=0), dde.grad.jacobian(y, x, j=1)
        return y_t + y * y_x - nu * dde.grad.hessian(y, x)

    data = create_time_data(lambda x: -np.sin(np.pi * x[:, :1]), pde, (2540, 80, 160))
    model = dde.Model(data, create_network(2, 20, 20, 20, 1))
    return Script(model, lambda x: solve_burgers(x, nu), 15_000, uses_lbfgs=True)


def predator_prey(rate=20):
    """Lotka-Volterra, with sine features. The default `rate` gives four cycles."""
    start = np.array([0.5, 0.075])

    def compute_rates(prey, predators):
        return rate * prey * (2 - 8 * predators), rate * predators * (4 * prey - 1.06)

    def pde(t, y):
        rates = compute_rates(*y.split(1, dim=1))
        return [dde.grad.jacobian(y, t, i=i) - rates[i] for i in range(2)]

    options = {"method": "DOP853", "rtol": 1e-12, "atol": 1e-14, "dense_output": True}
    orbit = solve_ivp(lambda _, y: compute_rates(*y), (0, 1), start, **options).sol
    net = create_network(7, *[64] * 6, 2)
    net.apply_feature_transform(lambda t: torch.cat([t, torch.sin(t * torch.arange(1, 7))], 1))
    net.apply_output_transform(lambda t, y: y.new_tensor(start) + torch.tanh(t) * y)
    data = dde.data.PDE(dde.geometry.TimeDomain(0, 1), pde, [], 3000, 2, num_test=3000)
    return Script(dde.Model(data, net), lambda t: orbit(t[:, 0]).T, 50_000, uses_lbfgs=True)


def beltrami_flow():
    """Ethier and Steinman's flow in three dimensions and time. Nothing anchors the pressure."""

    def solution(points):
        x = points[:, :3]
        y, z = np.roll(x, -1, 1), np.roll(x, 1, 1)
        return -(np.exp(x) * np.sin(y + z) + np.exp(z) * np.cos(x + y)) * np.exp(-points[:, 3:])

    cube = dde.geometry.Cuboid([-1] * 3, [1] * 3)
    geometry = dde.geometry.GeometryXTime(cube, dde.geometry.TimeDomain(0, 1))
    conditions = [
        kind(geometry, select_output(solution, i), on_boundary, component=i)
        for kind in (dde.icbc.DirichletBC, dde.icbc.IC)
        for i in range(3)
    ]
    data = dde.data.TimePDE(
        geometry,
        lambda x, y: compute_flow_residuals(x, y, 1, 1),
        conditions,
        50_000,
        5000,
        5000,
        num_test=10_000,
    )
    model = dde.Model(data, create_network(4, *[50] * 4, 4))
    return Script(model, solution, 30_000, uses_lbfgs=True, loss_weights=[1] * 4 + [100] * 6)


def flow_fit():
    """Two coefficients from 7,000 velocities of vortices in a stream. There is no condition."""
    inertia, viscosity = dde.Variable(0.0), dde.Variable(0.0)

    def solution(points):
        """Walsh's eddies: any eigenfunction of the Laplacian, as a stream function, decays."""
        x, y, t = np.hsplit(points, 3)
        waves = [(0.3, 0.0, 0.3), (0.2, 0.9, 1.0), (0.15, 2.2, 2.0)]  # amplitude, angle, phase
        velocity = np.zeros((len(points), 2))
        for amplitude, angle, phase in waves:
            cos, sin = np.cos(angle), np.sin(angle)
            velocity += amplitude * np.cos(1.5 * (cos * (x - t) + sin * y) + phase) * [sin, -cos]
        return velocity * np.exp(-0.01 * 1.5**2 * t) + [1, 0]

    plane = dde.geometry.Rectangle([1, -2], [8, 2])
    geometry = dde.geometry.GeometryXTime(plane, dde.geometry.TimeDomain(0, 7))
    points = np.random.default_rng(0).uniform([1, -2, 0], [8, 2, 7], (7000, 3))
    observed = [dde.icbc.PointSetBC(points, solution(points)[:, [i]], i) for i in range(2)]
    data = dde.data.TimePDE(
        geometry,
        lambda x, y: compute_flow_residuals(x, y, inertia, viscosity),
        observed,
        700,
        200,
        100,
        anchors=points,
    )
    model = dde.Model(data, create_network(3, *[50] * 6, 3))
    return Script(model, solution, 20_000, False, (inertia, viscosity), (1, 0.01))


def elastic_plate():
    """Two displacements and three stresses on a `PFNN`, from Haghighat and others (2021)."""
    lame, shear, pi = 1.0, 0.5, np.pi

    def compute_stresses(x, y):
        (u_x, u_y), (v_x, v_y) = (dde.grad.jacobian(y, x, i=i).split(1, dim=1) for i in range(2))
        pressure = lame * (u_x + v_y)
        return torch.cat(
            [pressure + 2 * shear * u_x, pressure + 2 * shear * v_y, shear * (u_y + v_x)], 1
        )

    def solution(points):
        x = torch.tensor(points, requires_grad=True)
        a, b = x.split(1, dim=1)
        y = torch.cat([torch.cos(2 * pi * a) * torch.sin(pi * b), torch.sin(pi * a) * b**4], 1)
        return torch.cat([y, compute_stresses(x, y)], 1).detach().numpy()

    def pde(x, y):
        a, b = x.split(1, dim=1)
        wave, mixed = torch.cos(2 * pi * a) * torch.sin(pi * b), lame + shear
        force_x = mixed * 4 * pi * b**3 * torch.cos(pi * a) - (4 * lame + 9 * shear) * pi**2 * wave
        force_y = torch.sin(pi * a) * b**2 * (12 * (mixed + shear) - shear * pi**2 * b**2)
        force_y = force_y - mixed * 2 * pi**2 * torch.sin(2 * pi * a) * torch.cos(pi * b)
        return [
            dde.grad.jacobian(y, x, i=2, j=0) + dde.grad.jacobian(y, x, i=4, j=1) - force_x,
            dde.grad.jacobian(y, x, i=4, j=0) + dde.grad.jacobian(y, x, i=3, j=1) - force_y,
            *(compute_stresses(x, y) - y[:, 2:]).split(1, dim=1),
        ]

    def create_condition(component, axis, position, value=lambda x: 0):
        def on_side(x, on):
            return on and dde.utils.isclose(x[axis], position)

        return dde.icbc.DirichletBC(plate, value, on_side, component=component)

    plate = dde.geometry.Rectangle([0, 0], [1, 1])
    zeros = [(0, 1, 0), (0, 1, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0), (2, 0, 0), (2, 0, 1)]
    conditions = [create_condition(*side) for side in zeros]
    conditions.append(
        create_condition(3, 1, 1, lambda x: 4 * (lame + 2 * shear) * np.sin(pi * x[:, :1]))
    )
    net = dde.nn.PFNN([2, *[[40] * 5] * 4, 5], "tanh", "Glorot uniform")
    data = dde.data.PDE(plate, pde, conditions, 500, 500, num_test=100)
    return Script(dde.Model(data, net), solution, 5000)


def reaction_fit(noise=0.0):
    """A rate and a diffusivity from two concentrations, each on a grid of 201 by 201 points."""
    rate, diffusivity = dde.Variable(0.05), dde.Variable(1.0)

    def pde(x, y):
        reaction = rate * y[:, :1] * y[:, 1:] ** 2
        return [
            dde.grad.jacobian(y, x, i=i, j=1)
            - 1e-3 * diffusivity * dde.grad.hessian(y, x, component=i)
            + (i + 1) * reaction
            for i in range(2)
        ]

    solution = solve_reaction(0.1, 2e-3)
    geometry = dde.geometry.GeometryXTime(
        dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 10)
    )
    points = np.indices((201, 201)).reshape(2, -1).T * [0.005, 0.05]
    values = np.random.default_rng(0).normal(solution(points), noise)
    conditions = []
    for i in range(2):
        conditions += [
            dde.icbc.DirichletBC(geometry, lambda x: 1 - x[:, :1], on_boundary, component=i),
            dde.icbc.IC(geometry, lambda x: np.exp(-20 * x[:, :1]), on_boundary, component=i),
            dde.icbc.PointSetBC(points, values[:, [i]], i),
        ]
    data = dde.data.TimePDE(
        geometry, pde, conditions, 2000, 100, 100, anchors=points, num_test=50_000
    )
    model = dde.Model(data, create_network(2, 20, 20, 20, 2))
    return Script(model, solution, 80_000, False, (rate, diffusivity), (0.1, 2))


def solve_reaction(rate, diffusivity, size=1000):
    """By finite differences on `size` intervals, and splines between them."""
    x, t = np.linspace(0, 1, size + 1), np.linspace(0, 1, 201) ** 2 * 10

    def compute_rates(_, vector):
        y = vector.reshape(-1, 2)
        rates = np.zeros(y.shape)
        rates[1:-1] = diffusivity * size**2 * np.diff(y, 2, axis=0)
        rates[1:-1] -= rate * y[1:-1, :1] * y[1:-1, 1:] ** 2 * [1, 2]
        return rates.ravel()

    options = {"method": "LSODA", "rtol": 1e-9, "atol": 1e-12, "lband": 2, "uband": 2}
    states = solve_ivp(compute_rates, (0, 10), np.exp(-20 * x).repeat(2), t_eval=t, **options).y
    splines = [RectBivariateSpline(x, t, states[i::2]) for i in range(2)]
    return lambda points: np.stack([spline.ev(*points.T) for spline in splines], 1)


SCRIPTS = [
    poisson,
    diffusion,
    helmholtz,
    burgers,
    predator_prey,
    beltrami_flow,
    flow_fit,
    elastic_plate,
    reaction_fit,
]
