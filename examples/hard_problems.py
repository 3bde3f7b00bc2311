"""Twenty problems from the standard test sets, with no aids, scaling or settings.

Run one with: pinncat run examples/hard_problems.py:hires

Sources:
    IVP test set: Mazzia and Magherini, Test Set for Initial Value Problem Solvers, release 2.4,
        University of Bari (2008).
    Hairer I and II: Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I (1993);
        Hairer and Wanner, Solving Ordinary Differential Equations II (1996).
    BVP test set: Cash and Mazzia's Test Set for BVP Solvers, University of Bari.
    NIST: Mitchell, doi:10.1016/j.amc.2013.05.068.
"""

from functools import cache

import deepxde as dde
import numpy as np
import torch
from numpy.polynomial import chebyshev
from scipy import integrate, optimize, special

from pinncat.references.radau import integrate_stiff_ode
from pinncat.shorthand import at, everywhere, laplacian, over_time
from user_problems import (
    PI,
    Dirichlet,
    Interval,
    Neumann,
    Rectangle,
    Time,
    build_problem,
    create_constant_bc,
    create_initial_conditions,
    d,
    dd,
    integrate_ode,
)

MIN_DISTANCE = 1e-100  # from a singularity; keeps a source term and its square finite

solve_stiff_ode = cache(integrate_stiff_ode)

# Stiff or long initial value problems


def build_stiff_problem(compute_derivatives, initial_state, end):
    """The system y' = `compute_derivatives`(y) on [0, `end`], with outputs y1, y2, ..."""
    time = Time(0, end)

    def pde(t, y):
        derivatives = compute_derivatives(y.split(1, dim=1))
        return [d(y, t, i=i) - derivative for i, derivative in enumerate(derivatives)]

    return build_problem(
        "t",
        " ".join(f"y{i + 1}" for i in range(len(initial_state))),
        time,
        pde,
        create_initial_conditions(time, initial_state),
        lambda t: solve_stiff_ode(compute_derivatives, tuple(initial_state), end)(t),
    )


def compute_hires_derivatives(y):
    y1, y2, y3, y4, y5, y6, y7, y8 = y
    return [
        -1.71 * y1 + 0.43 * y2 + 8.32 * y3 + 0.0007,
        1.71 * y1 - 8.75 * y2,
        -10.03 * y3 + 0.43 * y4 + 0.035 * y5,
        8.32 * y2 + 1.71 * y3 - 1.12 * y4,
        -1.745 * y5 + 0.43 * y6 + 0.43 * y7,
        -280 * y6 * y8 + 0.69 * y4 + 1.71 * y5 - 0.43 * y6 + 0.69 * y7,
        280 * y6 * y8 - 1.81 * y7,
        -280 * y6 * y8 + 1.81 * y7,
    ]


def hires():
    """A plant's response to high irradiance: eight reactants. Source: IVP test set, HIRES."""
    return build_stiff_problem(compute_hires_derivatives, [1, 0, 0, 0, 0, 0, 0, 0.0057], 321.8122)


def compute_oregonator_derivatives(y):
    y1, y2, y3 = y
    return [
        77.27 * (y2 + y1 * (1 - 8.375e-6 * y1 - y2)),
        (y3 - (1 + y1) * y2) / 77.27,
        0.161 * (y1 - y3),
    ]


def oregonator():
    """The Belousov-Zhabotinsky oscillation, over five decades. Source: IVP test set, OREGO."""
    return build_stiff_problem(compute_oregonator_derivatives, [1, 2, 3], 360)


POLLUTION_REACTIONS = [  # the rate constant, the reactants and the products; species count from 1
    (0.35, [1], [2, 3]),
    (26.6, [2, 4], [1]),
    (1.23e4, [5, 2], [1, 6]),
    (8.6e-4, [7], [5, 5, 8]),
    (8.2e-4, [7], [8]),
    (1.5e4, [7, 6], [5, 8]),
    (1.3e-4, [9], [5, 8, 10]),
    (2.4e4, [9, 6], [11]),
    (1.65e4, [11, 2], [1, 10, 12]),
    (9e3, [11, 1], [13]),
    (0.022, [13], [1, 11]),
    (1.2e4, [10, 2], [1, 14]),
    (1.88, [14], [5, 7]),
    (1.63e4, [1, 6], [15]),
    (4.8e6, [3], [4]),
    (3.5e-4, [4], [16]),
    (0.0175, [4], [3]),
    (1e8, [16], [6, 6]),
    (4.44e11, [16], [3]),
    (1240, [17, 6], [5, 18]),
    (2.1, [19], [2]),
    (5.78, [19], [1, 3]),
    (0.0474, [1, 4], [19]),
    (1780, [19, 1], [20]),
    (3.12, [20], [1, 19]),
]


def compute_pollution_derivatives(y):
    derivatives = [0] * len(y)
    for rate, reactants, products in POLLUTION_REACTIONS:
        for species in reactants:
            rate = rate * y[species - 1]
        for sign, species_list in ((-1, reactants), (1, products)):
            for species in species_list:
                derivatives[species - 1] = derivatives[species - 1] + sign * rate
    return derivatives


def pollution():
    """Air chemistry: twenty species, with rates up to 4.44e11. Source: IVP test set, POLLU."""
    concentrations = {2: 0.2, 4: 0.04, 7: 0.1, 8: 0.3, 9: 0.01, 17: 0.007}
    initial_state = [concentrations.get(species, 0) for species in range(1, 21)]
    return build_stiff_problem(compute_pollution_derivatives, initial_state, 60)


AKZO_EQUILIBRIUM_CONSTANT = 115.83


def compute_akzo_derivatives(y1, y2, y3, y4, y5, y6):
    root = (y2**2 + MIN_DISTANCE) ** 0.25  # √y2, finite for an iterate with y2 ≤ 0
    r1, r2, r3 = 18.7 * y1**4 * root, 0.58 * y3 * y4, 0.58 / 34.4 * y1 * y5
    r4, r5, inflow = 0.09 * y1 * y4**2, 0.42 * y6**2 * root, 3.3 * (0.9 / 737 - y2)
    return [
        -2 * r1 + r2 - r3 - r4,
        -r1 / 2 - r4 - r5 / 2 + inflow,
        r1 - r2 + r3,
        -r2 + r3 - 2 * r4,
        r2 - r3 + r5,
    ]


def compute_reduced_akzo_derivatives(y):
    return compute_akzo_derivatives(*y, AKZO_EQUILIBRIUM_CONSTANT * y[0] * y[3])


def akzo_nobel():
    """A differential-algebraic system of index 1. Source: IVP test set, Chemical Akzo Nobel."""
    time, initial_state = Time(0, 180), (0.444, 0.00123, 0, 0.007, 0)

    def pde(t, y):
        species = y.split(1, dim=1)
        rates = [d(y, t, i=i) - rate for i, rate in enumerate(compute_akzo_derivatives(*species))]
        return [*rates, AKZO_EQUILIBRIUM_CONSTANT * species[0] * species[3] - species[5]]

    def evaluate_reference(t):
        y = solve_stiff_ode(compute_reduced_akzo_derivatives, initial_state, 180)(t)
        return np.column_stack([y, AKZO_EQUILIBRIUM_CONSTANT * y[:, 0] * y[:, 3]])

    conditions = create_initial_conditions(time, initial_state)
    return build_problem("t", "y1 y2 y3 y4 y5 y6", time, pde, conditions, evaluate_reference)


def compute_arenstorf_derivatives(state):
    x, y, u, v = state
    moon_mass = 0.012277471
    earth_mass = 1 - moon_mass
    earth = earth_mass / ((x + moon_mass) ** 2 + y**2 + MIN_DISTANCE) ** 1.5
    moon = moon_mass / ((x - earth_mass) ** 2 + y**2 + MIN_DISTANCE) ** 1.5
    x_acceleration = x + 2 * v - earth * (x + moon_mass) - moon * (x - earth_mass)
    return [u, v, x_acceleration, y - 2 * u - (earth + moon) * y]


def arenstorf_orbit():
    """One period of an unstable orbit of the Earth and Moon. Source: Hairer I, section II.0."""
    initial_state = [0.994, 0, 0, -2.0015851063790825]
    return build_stiff_problem(compute_arenstorf_derivatives, initial_state, 17.065216560157963)


def prothero_robinson(stiffness=1e6):
    """A fast transient, then sixteen periods of a sine. Source: Hairer II, section IV.15."""
    time = Time(0, 100)
    return build_problem(
        "t",
        "y",
        time,
        lambda t, y: d(y, t) + stiffness * (y - torch.sin(t)) - torch.cos(t),
        create_initial_conditions(time, [1]),
        lambda t: np.sin(t) + np.exp(-stiffness * t),
    )


@cache
def solve_brusselator(degree=80, rtol=1e-11):
    """Chebyshev collocation in x and Radau's method in t, for u - 1 and v - 3."""
    nodes = chebyshev.chebpts2(degree + 1)
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, degree))[:, 1:-1]
    second_derivative = chebyshev.chebval(nodes[1:-1], chebyshev.chebder(to_series, 2, scl=2)).T
    diffusion = np.kron(np.eye(2), second_derivative / 50)

    def compute_derivatives(_, state):
        u, v = state.reshape(2, -1) + np.array([[1], [3]])
        return diffusion @ state + np.concatenate([1 + u**2 * v - 4 * u, 3 * u - u**2 * v])

    def compute_jacobian(_, state):
        u, v = state.reshape(2, -1) + np.array([[1], [3]])
        blocks = [[2 * u * v - 4, u**2], [3 - 2 * u * v, -(u**2)]]
        return diffusion + np.block([[np.diag(block) for block in row] for row in blocks])

    initial_state = np.append(np.sin(PI * (nodes[1:-1] + 1)), np.zeros(degree - 1))
    options = {"jac": compute_jacobian, "rtol": rtol, "atol": rtol, "dense_output": True}
    result = integrate.solve_ivp(compute_derivatives, (0, 10), initial_state, "Radau", **options)

    def evaluate_solution(points):
        weights = chebyshev.chebvander(2 * points[:, 0] - 1, degree) @ to_series
        states = result.sol(points[:, 1]).reshape(2, degree - 1, -1)
        return np.einsum("nk,okn->no", weights, states) + np.array([1, 3])

    return evaluate_solution


def brusselator():
    """An oscillating reaction with diffusion. Source: Hairer II, section IV.1."""
    reactor = over_time(Interval(0, 1), 10)

    def pde(x, y):
        u, v = y.split(1, dim=1)
        return [
            d(u, x, j=1) - (1 + u**2 * v - 4 * u + dd(u, x) / 50),
            d(v, x, j=1) - (3 * u - u**2 * v + dd(v, x) / 50),
        ]

    conditions = {
        "initial u": dde.icbc.IC(reactor, lambda x: 1 + np.sin(2 * PI * x[:, :1]), everywhere, 0),
        "initial v": dde.icbc.IC(reactor, lambda x: 3, everywhere, 1),
        "boundary u": create_constant_bc(reactor, 1, component=0),
        "boundary v": create_constant_bc(reactor, 3, component=1),
    }
    return build_problem("x t", "u v", reactor, pde, conditions, lambda x: solve_brusselator()(x))


# Boundary and interior layers


def build_dirichlet_problem(geometry, pde, evaluate_exact):
    """A scalar equation in one or two coordinates, with boundary values from `evaluate_exact`."""
    conditions = {
        "boundary": Dirichlet(geometry, lambda x: evaluate_exact(x).reshape(-1, 1), everywhere)
    }
    coords = "x" if geometry.dim == 1 else "x y"
    return build_problem(coords, "u", geometry, pde, conditions, evaluate_exact)


def convection_layer(epsilon=1e-6):
    """A layer of width ε at the left end. Source: BVP test set, problem 4."""
    return build_dirichlet_problem(
        Interval(-1, 1),
        lambda x, u: epsilon * dd(u, x) + d(u, x) - (1 + epsilon) * u,
        lambda x: np.exp(x - 1) + np.exp(-(1 + epsilon) * (1 + x) / epsilon),
    )


def reaction_layers(epsilon=1e-8):
    """A layer of width √ε at each end. Source: BVP test set, problem 14."""
    width = epsilon**0.5
    return build_dirichlet_problem(
        Interval(-1, 1),
        lambda x, u: epsilon * dd(u, x) - u + (epsilon * PI**2 + 1) * torch.cos(PI * x),
        lambda x: np.cos(PI * x) + np.exp((x - 1) / width) + np.exp(-(x + 1) / width),
    )


def turning_point(epsilon=1e-8):
    """A shock layer of width √ε where the convection reverses. Source: BVP test set, problem 6."""
    width = (2 * epsilon) ** 0.5

    def pde(x, u):
        source = -epsilon * PI**2 * torch.cos(PI * x) - PI * x * torch.sin(PI * x)
        return epsilon * dd(u, x) + x * d(u, x) - source

    def evaluate_exact(x):
        return np.cos(PI * x) + special.erf(x / width) / special.erf(1 / width)

    return build_dirichlet_problem(Interval(-1, 1), pde, evaluate_exact)


def corner_layer(epsilon=1e-3):
    """A nonlinear equation whose slope reverses within ε. Source: BVP test set, problem 20."""

    def evaluate_exact(x):
        scaled = (x - 0.745) / epsilon
        return 1 + epsilon * (np.logaddexp(scaled, -scaled) - np.log(2))

    return build_dirichlet_problem(
        Interval(0, 1), lambda x, u: epsilon * dd(u, x) + d(u, x) ** 2 - 1, evaluate_exact
    )


@cache
def solve_troesch(mu):
    """Integrate the first integral u'² = s² + 4 sinh²(μu / 2) from x = 1, the stable direction.

    With sinh(μu / 2) = s sinh(w) / 2, the slope s = u'(0) solves μ = ∫ dw / cosh(μu / 2).
    """

    def compute_length_error(log_slope):
        half_slope = np.exp(log_slope) / 2
        end = np.arcsinh(np.sinh(mu / 2) / half_slope)
        integral, _ = integrate.quad(
            lambda w: 1 / np.hypot(1, half_slope * np.sinh(w)), 0, end, epsabs=0, epsrel=1e-13
        )
        return integral - mu

    slope = np.exp(optimize.brentq(compute_length_error, -mu - 5, 1, xtol=1e-15))
    solution = integrate_ode(lambda _, u: -np.hypot(slope, 2 * np.sinh(mu * u / 2)), 1, [1])
    return lambda x: solution(1 - x)


def troesch(mu=10.0):
    """A plasma column confined by radiation pressure. Source: BVP test set, problem 23."""
    column = Interval(0, 1)
    return build_problem(
        "x",
        "u",
        column,
        lambda x, u: dd(u, x) - mu * torch.sinh(mu * u),
        {"ends": Dirichlet(column, lambda x: x, everywhere)},
        lambda x: solve_troesch(mu)(x),
    )


@cache
def solve_fluid_injection(epsilon, degree=180):
    """Newton's method on a Chebyshev series, with continuation from ε = 1.

    The unknowns are u's first four coefficients and those of its fourth derivative, which keeps
    the Jacobian well conditioned.
    """
    basis = np.hstack([np.eye(degree + 1, 4), chebyshev.chebint(np.eye(degree - 3), 4)])
    nodes = np.append(chebyshev.chebpts1(degree - 3), [-1, 1])
    matrices = np.array(
        [chebyshev.chebval(nodes, chebyshev.chebder(basis, k, scl=2)).T for k in range(5)]
    )
    boundary_rows, interior = np.vstack(matrices[:2, -2:]), matrices[:, :-2]
    coefficients = np.zeros(degree + 1)
    for value in np.repeat(np.geomspace(1, epsilon, 12), 6):
        u0, u1, u2, u3, u4 = interior @ coefficients
        residual = value * u4 - u1 * u2 + u0 * u3
        jacobian = np.einsum("kn,knc->nc", [u3, -u2, -u1, u0, np.full_like(u0, value)], interior)
        coefficients -= np.linalg.solve(
            np.vstack([jacobian, boundary_rows]),
            np.append(residual, boundary_rows @ coefficients - [0, 1, 0, 0]),
        )
    return chebyshev.Chebyshev(basis @ coefficients, [0, 1])


def fluid_injection(epsilon=1e-4):
    """A channel with one porous wall: nonlinear, fourth order. Source: BVP test set, problem 32."""
    channel = Interval(0, 1)

    def pde(x, u):
        u_xx = dd(u, x)
        return epsilon * dd(u_xx, x) - d(u, x) * u_xx + u * d(u_xx, x)

    conditions = {
        "values": Dirichlet(channel, lambda x: x, everywhere),
        "slopes": Neumann(channel, lambda x: 0, everywhere),
    }
    return build_problem(
        "x", "u", channel, pde, conditions, lambda x: solve_fluid_injection(epsilon)(x)
    )


# Elliptic problems for adaptive refinement


def peak(alpha=1e5):
    """A Gaussian of width 1 / √α. Source: NIST, peak."""

    def compute_squared_distance(x):
        return (x[:, :1] - 0.51) ** 2 + (x[:, 1:] - 0.117) ** 2

    def pde(x, u):
        exponent = alpha * compute_squared_distance(x)
        return laplacian(x, u) - 4 * alpha * (exponent - 1) * torch.exp(-exponent)

    return build_dirichlet_problem(
        Rectangle([0, 0], [1, 1]), pde, lambda x: np.exp(-alpha * compute_squared_distance(x))
    )


def boundary_layer(epsilon=1e-3):
    """Convection and diffusion, with layers on two sides. Source: NIST, boundary layer."""

    def pde(x, u):
        p, q = torch.exp((x - 1) / epsilon).split(1, dim=1)
        phase, envelope = PI * x.sum(1, keepdim=True), (1 - p) * (1 - q)
        cosine_factor = 2 * epsilon * PI**2 * envelope - p * (1 - q) / epsilon
        sine_factor = -PI * (3 * envelope + 2 * p * (1 - q) + 2 * q * (1 - p))
        source = cosine_factor * torch.cos(phase) + sine_factor * torch.sin(phase)
        return -epsilon * laplacian(x, u) + 2 * d(u, x, j=0) + d(u, x, j=1) - source

    def evaluate_exact(x):
        return np.expm1((x - 1) / epsilon).prod(1) * np.cos(PI * x.sum(1))

    return build_dirichlet_problem(Rectangle([-1, -1], [1, 1]), pde, evaluate_exact)


def wave_front(alpha=1e3):
    """A circular front of width 1 / α. Source: NIST, wave front."""

    def pde(x, u):
        r = (x + 0.05).norm(dim=1, keepdim=True)
        scaled = alpha * (r - 0.7)
        slope = alpha / (1 + scaled**2)
        return laplacian(x, u) - (slope / r - 2 * scaled * slope**2)

    def evaluate_exact(x):
        return np.arctan(alpha * (np.hypot(*(x + 0.05).T) - 0.7))

    return build_dirichlet_problem(Rectangle([0, 0], [1, 1]), pde, evaluate_exact)


def reentrant_corner():
    """Laplace's equation at an interior angle of 7π / 4. Source: NIST, reentrant corner."""
    plate = dde.geometry.Polygon([[0, 0], [1, 0], [1, 1], [-1, 1], [-1, -1], [1, -1]])

    def evaluate_exact(x):
        # The branch cut bisects the removed wedge, so rounding on an edge cannot cross it.
        angle = (np.arctan2(x[:, 1], x[:, 0]) + PI / 8) % (2 * PI) - PI / 8
        return np.hypot(*x.T) ** (4 / 7) * np.sin(4 / 7 * angle)

    return build_dirichlet_problem(plate, laplacian, evaluate_exact)


def line_singularity(alpha=0.6):
    """The power x^α, singular along one side. Source: NIST, boundary line singularity."""

    def pde(x, u):
        source = alpha * (alpha - 1) * x[:, :1].clamp_min(MIN_DISTANCE) ** (alpha - 2)
        return laplacian(x, u) - source

    return build_dirichlet_problem(Rectangle([0, 0], [1, 1]), pde, lambda x: abs(x[:, 0]) ** alpha)


def oscillatory(alpha=1 / (10 * PI)):
    """A Helmholtz equation whose wavelength shrinks towards a corner. Source: NIST, oscillatory."""

    def pde(x, u):
        r = (x.square().sum(1, keepdim=True) + MIN_DISTANCE**2).sqrt()
        phase = 1 / (alpha + r)
        return laplacian(x, u) + phase**4 * u - phase**2 * (2 * phase - 1 / r) * torch.cos(phase)

    return build_dirichlet_problem(
        Rectangle([0, 0], [1, 1]), pde, lambda x: np.sin(1 / (alpha + np.hypot(*x.T)))
    )


def crack_tip(poisson_ratio=0.3):
    """The upper half of an opening crack in plane strain, with stresses in shear moduli.

    On y = 0, the face x < 0 is free of traction and x > 0 is a line of symmetry.

    Source: Williams, Journal of Applied Mechanics 24, 109 (1957). It replaces NIST's linear
    elasticity problem, whose slit domain is no DeepXDE geometry.
    """
    plate, lame = Rectangle([-1, 0], [1, 1]), 2 * poisson_ratio / (1 - 2 * poisson_ratio)

    def evaluate_exact(x):
        angle = np.arctan2(abs(x[:, 1:]), x[:, :1])
        amplitude = np.hypot(x[:, :1], x[:, 1:]) ** 0.5 * (3 - 4 * poisson_ratio - np.cos(angle))
        return amplitude * np.hstack([np.cos(angle / 2), np.sin(angle / 2)])

    def compute_stress(x, w, i, j):
        divergence = d(w, x, i=0, j=0) + d(w, x, i=1, j=1)
        return d(w, x, i=i, j=j) + d(w, x, i=j, j=i) + (i == j) * lame * divergence

    def pde(x, w):
        return [sum(d(compute_stress(x, w, i, j), x, j=j) for j in (0, 1)) for i in (0, 1)]

    def is_outer(x, on_boundary):
        return on_boundary and (x[1] > 0 or abs(x[0]) == 1)

    def is_face(x, on_boundary):
        return on_boundary and x[1] == 0 and x[0] < 0

    def is_ligament(x, on_boundary):
        return on_boundary and x[1] == 0 and x[0] >= 0

    conditions = {
        "outer u": Dirichlet(plate, lambda x: evaluate_exact(x)[:, :1], is_outer, 0),
        "outer v": Dirichlet(plate, lambda x: evaluate_exact(x)[:, 1:], is_outer, 1),
        "shear": dde.icbc.OperatorBC(plate, lambda x, w, _: compute_stress(x, w, 0, 1), at(0, 1)),
        "face": dde.icbc.OperatorBC(plate, lambda x, w, _: compute_stress(x, w, 1, 1), is_face),
        "ligament": create_constant_bc(plate, 0, is_ligament, 1),
    }
    return build_problem("x y", "u v", plate, pde, conditions, evaluate_exact)


PROBLEMS = [
    *(hires, oregonator, pollution, akzo_nobel, arenstorf_orbit, prothero_robinson, brusselator),
    *(convection_layer, reaction_layers, turning_point, corner_layer, troesch, fluid_injection),
    *(peak, boundary_layer, wave_front, reentrant_corner, line_singularity, oscillatory, crack_tip),
]
