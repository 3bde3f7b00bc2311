"""Problems with layers, inclusions, steps and tables, each with an independent solution.

Run one with: pinncat run examples/materials.py:coated_fibre
"""

from itertools import accumulate

import deepxde as dde
import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from scipy.optimize import brentq, newton
from scipy.special import erf, h1vp, hankel1, j0, j1, jv, jvp, y0, y1

import pinncat

d, dd, icbc, shapes = dde.grad.jacobian, dde.grad.hessian, dde.icbc, dde.geometry


def select_all(x, on_boundary):
    return on_boundary


def create_problem(coords, geometry, pde, exact, conditions=None, outputs="u", **fields):
    """By default, the exact values are prescribed on the boundary and at the start."""
    if conditions is None:
        conditions = [icbc.DirichletBC(geometry, exact, select_all)]
        if isinstance(geometry, shapes.GeometryXTime):
            conditions.append(icbc.IC(geometry, exact, select_all))
    return pinncat.Problem(
        coords=tuple(coords),
        outputs=tuple(outputs),
        geometry=geometry,
        pde=pde,
        conditions={f"condition {i + 1}": condition for i, condition in enumerate(conditions)},
        reference=exact,
        **fields,
    )


def extend_in_time(space, duration):
    return shapes.GeometryXTime(space, shapes.TimeDomain(0, duration))


def compute_divergence(k, u, x, dim=2):
    return sum(d(k * d(u, x, j=j), x, j=j) for j in range(dim))


def laminate(count=200):
    """Layers of random thickness, whose conductivities span four decades."""
    generator = np.random.default_rng(0)
    edges = np.append(0, generator.uniform(0.1, 1, count).cumsum())
    k = 10 ** generator.uniform(-2, 2, count)
    resistances = np.append(0, (np.diff(edges) / k).cumsum())

    def pde(x, u):
        layer = torch.bucketize(x.contiguous(), torch.as_tensor(edges[1:-1]))
        return d(torch.as_tensor(k)[layer] * d(u, x), x)

    return create_problem(
        "x",
        shapes.Interval(0, edges[-1]),
        pde,
        lambda x: np.interp(x, edges, 1 + resistances / resistances[-1]),
    )


def coated_fibre(core=1e4, coating=1e-2, thickness=0.02):
    """A fibre with a thin coating, off the center of a plate, in a uniform gradient."""
    center, inner, outer = np.array([0.13, -0.21]), 0.3, 0.3 + thickness
    # In each region u = (a + b / r²) x, with u and k ∂u/∂r continuous.
    matrix = [
        [1, -1, -(inner**-2), 0],
        [core, -coating, coating * inner**-2, 0],
        [0, 1, outer**-2, -(outer**-2)],
        [0, coating, -coating * outer**-2, outer**-2],
    ]
    a0, a1, b1, b2 = np.linalg.solve(matrix, [0, 0, 1, 1])

    def exact(x):
        squares = np.square(x - center).sum(1, keepdims=True).clip(1e-30)
        factors = np.where(squares < outer**2, a1 + b1 / squares, 1 + b2 / squares)
        return np.where(squares < inner**2, a0, factors) * (x[:, :1] - center[0])

    def pde(x, u):
        r = torch.linalg.norm(x - torch.as_tensor(center), dim=1, keepdim=True)
        return compute_divergence(
            torch.where(r < inner, core, torch.where(r < outer, coating, 1.0)), u, x
        )

    return create_problem("xy", shapes.Rectangle([-1, -1], [1, 1]), pde, exact)


def dipping_layer(contrast=1e3):
    """A straight interface that meets the boundary obliquely."""

    def exact(x):
        s, n = (0.8 * x[:, :1] - 0.6 * x[:, 1:]), (0.6 * x[:, :1] + 0.8 * x[:, 1:] - 0.65)
        return np.cos(3 * s) * (np.cosh(3 * n) + np.where(n < 0, 1 / contrast, 1) * np.sinh(3 * n))

    def pde(x, u):
        is_below = 0.6 * x[:, :1] + 0.8 * x[:, 1:] < 0.65
        return compute_divergence(torch.where(is_below, contrast, 1.0), u, x)

    return create_problem("xy", shapes.Rectangle([0, 0], [1, 1]), pde, exact)


def wavy_interface(contrast=100.0):
    """u = φ / k, where the level set φ = 0 is the interface."""

    def measure_level(x, library):
        return x[:, 1:] - 0.5 - 0.15 * library.sin(11 * x[:, :1])

    def pde(x, u):
        k = torch.where(measure_level(x, torch) > 0, contrast, 1.0)
        return compute_divergence(k, u, x) - 0.15 * 11**2 * torch.sin(11 * x[:, :1])

    def exact(x):
        return measure_level(x, np) / np.where(measure_level(x, np) > 0, contrast, 1)

    return create_problem("xy", shapes.Rectangle([0, 0], [1, 1]), pde, exact)


def spherical_inclusion(contrast=10.0):
    def exact(x):
        cubes = np.linalg.norm(x, axis=1, keepdims=True).clip(0.5) ** 3
        return x[:, :1] * (1 - (contrast - 1) / (contrast + 2) * 0.5**3 / cubes)

    def pde(x, u):
        k = torch.where(x.square().sum(1, keepdim=True) < 0.25, contrast, 1.0)
        return compute_divergence(k, u, x, 3)

    return create_problem("xyz", shapes.Cuboid([-1] * 3, [1] * 3), pde, exact)


def cooling_inclusion(contrast=10.0):
    """A radial mode, exp(-5 t) times Bessel functions, around a disk of another conductivity."""
    radius, inner, outer = 0.4, np.sqrt(5 / contrast), np.sqrt(5)
    matrix = [[f(outer * radius) for f in row] for row in ((j0, y0), (j1, y1))]
    flux = contrast * inner / outer * j1(inner * radius)
    a, b = np.linalg.solve(matrix, [j0(inner * radius), flux])

    def exact(x):
        r = np.hypot(x[:, :1], x[:, 1:2]).clip(1e-30)
        mode = np.where(r < radius, j0(inner * r), a * j0(outer * r) + b * y0(outer * r))
        return mode * np.exp(-5 * x[:, 2:])

    def pde(x, u):
        k = torch.where(x[:, :1] ** 2 + x[:, 1:2] ** 2 < radius**2, contrast, 1.0)
        return d(u, x, j=2) - compute_divergence(k, u, x)

    return create_problem(
        "xyt", extend_in_time(shapes.Rectangle([-1, -1], [1, 1]), 0.3), pde, exact
    )


def dielectric_cylinder(wavenumber=12.0, index=1.5):
    """The real part of a plane wave that a cylinder scatters; the coefficient of u jumps."""
    n, a, b = np.arange(40), 0.4 * wavenumber, 0.4 * wavenumber * index
    determinants = jv(n, b) * h1vp(n, a) - index * jvp(n, b) * hankel1(n, a)
    inside = (jv(n, a) * h1vp(n, a) - jvp(n, a) * hankel1(n, a)) / determinants
    outside = (index * jvp(n, b) * jv(n, a) - jv(n, b) * jvp(n, a)) / determinants

    def exact(x):
        r, angle = np.hypot(x[:, :1], x[:, 1:]), np.arctan2(x[:, 1:], x[:, :1])
        scattered = outside * hankel1(n, wavenumber * r.clip(0.4))
        radial = np.where(r < 0.4, inside * jv(n, index * wavenumber * r), scattered)
        series = (np.where(n, 2, 1) * 1j**n * radial * np.cos(n * angle)).sum(1, keepdims=True)
        return series.real + (r >= 0.4) * np.cos(wavenumber * x[:, :1])

    def pde(x, u):
        squares = torch.where(torch.hypot(x[:, :1], x[:, 1:]) <= 0.4, index**2, 1.0)
        return dd(u, x) + dd(u, x, i=1, j=1) + wavenumber**2 * squares * u

    return create_problem("xy", shapes.Rectangle([-1, -1], [1, 1]), pde, exact)


def bars_in_contact():
    """A hot bar touches a cold one; the temperature of the contact is constant."""
    (k1, c1), (k2, c2) = (2.0, 3.0), (0.1, 1.0)
    contact = np.sqrt(k1 * c1) / (np.sqrt(k1 * c1) + np.sqrt(k2 * c2))

    def exact(x):
        s = x[:, :1] / np.sqrt(4 * x[:, 1:].clip(1e-300))
        left, right = erf(s * np.sqrt(c1 / k1)), erf(s * np.sqrt(c2 / k2))
        return np.where(s < 0, contact - (1 - contact) * left, contact * (1 - right))

    def pde(x, u):
        is_left = x[:, :1] < 0
        flux = torch.where(is_left, k1, k2) * d(u, x, j=0)
        return d(u, x, j=1) - d(flux, x, j=0) / torch.where(is_left, c1, c2)

    bars = extend_in_time(shapes.Interval(-1, 0.7), 0.5)
    conditions = [
        icbc.DirichletBC(bars, exact, select_all),
        icbc.IC(bars, lambda x: 1.0 * (x[:, :1] < 0), select_all),
    ]
    return create_problem("xt", bars, pde, exact, conditions)


def pulse_across_media(speed=0.4):
    """A pulse is partly reflected where the stiffness jumps."""

    def shape(s):
        return np.exp(-(((s + 0.5) / 0.08) ** 2))

    def exact(points):
        x, t = points[:, :1], points[:, 1:]
        left = shape(x - t) + (1 - speed) / (1 + speed) * shape(-x - t)
        return np.where(x < 0, left, 2 / (1 + speed) * shape(x / speed - t))

    def pde(x, u):
        stiffness = torch.where(x[:, :1] < 0, 1.0, speed**2)
        return dd(u, x, i=1, j=1) - d(stiffness * d(u, x, j=0), x, j=0)

    def compute_velocity_error(x, u, points):
        s = points[:, :1]
        return d(u, x, j=1) - torch.as_tensor(2 * (s + 0.5) / 0.08**2 * shape(s))

    string = extend_in_time(shapes.Interval(-1.2, 0.6), 1.1)
    conditions = [
        icbc.DirichletBC(string, exact, select_all),
        icbc.IC(string, exact, select_all),
        icbc.OperatorBC(string, compute_velocity_error, lambda x, _: np.isclose(x[1], 0)),
    ]
    return create_problem("xt", string, pde, exact, conditions)


def stepped_cantilever():
    """The stiffness halves at 0.4, and a point load at 0.7 is a step in the shear force."""

    def pde(x, w):
        moment = torch.where(x < 0.4, 2.0, 1.0) * dd(w, x)
        return d(d(moment, x) - (x > 0.7).to(x), x)

    def exact(x):
        def integrate_moment(start):  # twice, from `start`
            arm = 0.7 - start
            return (x > start) * (((0.7 - x).clip(0) ** 3 - arm**3) / 6 + arm**2 * (x - start) / 2)

        return (integrate_moment(0) + integrate_moment(0.4)) / 2

    beam = shapes.Interval(0, 1)
    is_root, is_tip = (lambda x, on: on and x[0] < 0.5), (lambda x, on: on and x[0] > 0.5)
    conditions = [
        icbc.DirichletBC(beam, lambda x: 0, is_root),
        icbc.NeumannBC(beam, lambda x: 0, is_root),
        icbc.OperatorBC(beam, lambda x, w, _: dd(w, x), is_tip),
        icbc.OperatorBC(beam, lambda x, w, _: d(dd(w, x), x), is_tip),
    ]
    return create_problem("x", beam, pde, exact, conditions, "w")


def continuous_beam():
    """Two spans under a uniform load; the middle support is a condition on an interior point."""

    def exact(x):
        s = 1 - abs(x - 1)
        return s * (1 - 3 * s**2 + 2 * s**3) / 48

    beam = shapes.Interval(0, 2)
    conditions = [
        icbc.DirichletBC(beam, lambda x: 0, lambda x, on: on or np.isclose(x[0], 1)),
        icbc.OperatorBC(beam, lambda x, w, _: dd(w, x), select_all),
    ]
    return create_problem("x", beam, lambda x, w: dd(dd(w, x), x) - 1, exact, conditions, "w")


def coaxial_cable():
    """The inner conductor is a condition on an interior region."""

    def exact(x):
        return np.log(np.hypot(x[:, :1] - 0.1, x[:, 1:]).clip(0.25)) / np.log(0.25)

    square = shapes.Rectangle([-1, -1], [1, 1])
    conditions = [
        icbc.DirichletBC(square, exact, select_all),
        icbc.DirichletBC(square, lambda x: 1, lambda x, _: np.hypot(x[0] - 0.1, x[1]) <= 0.25),
    ]
    return create_problem("xy", square, lambda x, u: compute_divergence(1, u, x), exact, conditions)


def heated_line():
    """A condition on an interior line, at which the flux jumps."""

    def exact(x):
        fraction = np.where(
            x[:, :1] < 0.37,
            np.sinh(np.pi * x[:, :1]) / np.sinh(np.pi * 0.37),
            np.sinh(np.pi * (1 - x[:, :1])) / np.sinh(np.pi * 0.63),
        )
        return fraction * np.sin(np.pi * x[:, 1:])

    square = shapes.Rectangle([0, 0], [1, 1])
    conditions = [
        icbc.DirichletBC(square, lambda x: 0, select_all),
        icbc.DirichletBC(
            square, lambda x: np.sin(np.pi * x[:, 1:]), lambda x, _: np.isclose(x[0], 0.37)
        ),
    ]
    return create_problem("xy", square, lambda x, u: compute_divergence(1, u, x), exact, conditions)


def repeated_doses():
    """A dose every 8 hours for 10 days, as the derivative of a staircase."""
    span = shapes.TimeDomain(0, 239)

    def exact(t):
        ages = t - 8 * np.arange(30)
        return (np.exp(-0.2 * ages.clip(0)) * (ages >= 0)).sum(1, keepdims=True)

    def pde(t, c):
        return d(c - torch.floor(t / 8), t) + 0.2 * c

    return create_problem("t", span, pde, exact, [icbc.IC(span, lambda t: 1, select_all)], "c")


def two_part_string():
    """The modes of a string whose tension is four times as large beyond x = 0.3."""

    def match_slopes(w):
        return np.cos(0.3 * w) * np.sin(0.35 * w) + 2 * np.sin(0.3 * w) * np.cos(0.35 * w)

    w = brentq(match_slopes, 3, 6, xtol=1e-15)

    def evaluate_mode(x):
        right = np.sin(0.3 * w) / np.sin(0.35 * w) * np.sin(w * (1 - x) / 2)
        return np.where(x < 0.3, np.sin(w * x), right) / np.sin(0.3 * w)

    def pde(x, u):
        return d(torch.where(x < 0.3, 1.0, 4.0) * d(u, x), x) + eigenvalue.value * u

    string, eigenvalue = shapes.Interval(0, 1), pinncat.Unknown(10.0)
    conditions = [
        icbc.DirichletBC(string, lambda x: 0, select_all),
        icbc.PointSetBC(np.array([[0.3]]), np.array([[1.0]])),
    ]
    reference = pinncat.Reference(evaluate_mode, {"lambda": w**2})
    return create_problem("x", string, pde, reference, conditions, unknowns={"lambda": eigenvalue})


def tabulated_conductivity(count=300):
    """k(T) is a table, whose integral over T is linear in x."""
    knots = np.linspace(0, 1000, count)
    k = pinncat.Interpolant(knots, 50 - 25 * np.tanh((knots - 600) / 150))
    integral = make_interp_spline(k.x, k.y, 1).antiderivative()

    def exact(x):
        target = integral(20) + x * (integral(950) - integral(20))
        return newton(lambda u: integral(u) - target, np.interp(target, integral(knots), knots), k)

    return create_problem("x", shapes.Interval(0, 1), lambda x, u: d(k(u) * d(u, x), x), exact)


def logged_surface(count=300):
    """A table gives the surface's temperature. The solution sums the responses to its ramps."""
    times, rates = np.linspace(0, 1, count), ((np.arange(400) + 0.5) * np.pi) ** 2
    surface = pinncat.Interpolant(times, np.sin(6 * times) ** 2)
    slopes, decays = np.diff(surface.y) / times[1], np.exp(-rates * times[1])
    changes = np.diff(slopes, prepend=0)
    amplitudes = np.array(
        list(accumulate(np.outer(changes, rates**0), lambda a, b: a * decays + b))
    )

    def exact(points):
        x, t = points[:, :1], points[:, 1:]
        index = np.searchsorted(times[1:-1], t[:, 0])
        modes = 2 * rates**-1.5 * np.sin(rates**0.5 * x) * np.exp(-rates * (t - times[index, None]))
        transient = (amplitudes[index] * modes).sum(1, keepdims=True)
        return surface(t) - slopes[index, None] * (x - x**2 / 2) + transient

    rod = extend_in_time(shapes.Interval(0, 1), 1)
    conditions = [
        icbc.IC(rod, lambda x: 0, select_all),
        icbc.DirichletBC(rod, lambda x: surface(x[:, 1:]), lambda x, on: on and x[0] < 0.5),
        icbc.NeumannBC(rod, lambda x: 0, lambda x, on: on and x[0] > 0.5),
    ]
    return create_problem("xt", rod, lambda x, u: d(u, x, j=1) - dd(u, x), exact, conditions)


PROBLEMS = [
    laminate,
    coated_fibre,
    dipping_layer,
    wavy_interface,
    cooling_inclusion,
    dielectric_cylinder,
    bars_in_contact,
    pulse_across_media,
    stepped_cantilever,
    continuous_beam,
    coaxial_cable,
    heated_line,
    repeated_doses,
    two_part_string,
    tabulated_conductivity,
    logged_surface,
    spherical_inclusion,
]
