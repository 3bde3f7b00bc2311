"""The reference solvers, against published values and against themselves at another resolution."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq

from pinncat.problems.screened_poisson import HOLES
from pinncat.references.carburizing import solve_carburizing
from pinncat.references.cavity import solve_cavity
from pinncat.references.cole_hopf import solve_burgers
from pinncat.references.fourier import solve_allen_cahn, solve_kdv, solve_nls
from pinncat.references.kuramoto_sivashinsky import solve_kuramoto_sivashinsky
from pinncat.references.l_shape import compute_l_shape_eigenpairs, solve_poisson
from pinncat.references.neutron_star import DENSITY_UNIT, SOLAR_MASS, solve_neutron_star
from pinncat.references.ode import (
    solve_blasius,
    solve_lorenz,
    solve_robertson,
    solve_steady_diffusion,
    solve_van_der_pol,
)
from pinncat.references.perforated_plate import solve_laplace_with_holes, solve_screened_poisson
from pinncat.references.radau import integrate_stiff_ode
from pinncat.references.reaction_diffusion import solve_forced_heat, solve_gray_scott
from pinncat.references.spheres import (
    interpolate_polytropes,
    solve_bonnor_ebert,
    solve_lane_emden_ivp,
    solve_polytrope,
    solve_white_dwarf,
)

SQUARE = np.random.default_rng(0).random((3000, 2))
LINE, STRIP = SQUARE[:, :1], SQUARE * [2, 1] - [1, 0]
FINAL_TIME_LINE = SQUARE * [2 * np.pi, 0] + [0, 1]
BOX = np.random.default_rng(0).random((1000, 3))
PERFORATED_SQUARE = np.array(
    [x for x in 2 * SQUARE - 1 if all(math.dist(x, h[:2]) > h[2] for h in HOLES)]
)
L_SHAPE = 2 * SQUARE[SQUARE.min(1) < 0.5] - 1


def evaluate_diffusion(node_count):
    return solve_steady_diffusion(LINE, lambda x: 1 + 270 * x**2 * (1 - x) ** 3, node_count)


def evaluate_l_shape_modes(term_count):
    eigenpairs = compute_l_shape_eigenpairs(term_count)
    return np.abs(np.hstack([eigenfunction(L_SHAPE[:300]) for _, eigenfunction in eigenpairs]))


def evaluate_carburizing(degree):
    schedule = (0, 14_400, 21_600), (1.15, 0.8)
    solution = solve_carburizing(
        lambda c: 9e-6 * np.exp(1.16 * c), 1.5e-4, *schedule, 3, 0.2, degree
    )
    return solution(SQUARE * [3, 21_600])


@pytest.mark.parametrize(
    ("evaluate", "default_resolution", "other_resolution", "max_difference"),
    [  # `max_difference` is at most a tenth of the entry's tol.
        (lambda factor: solve_allen_cahn(1e-4, factor)(STRIP), 1, 1.4, 1e-8),
        (lambda factor: solve_kdv(0.022, factor)(STRIP), 1, 1.4, 1e-8),
        (lambda factor: solve_nls(5, factor)(STRIP * [5, np.pi / 2]), 1, 1.4, 1e-5),
        (lambda basis_size: solve_cavity(100, basis_size)(SQUARE), 36, 48, 5e-6),
        (
            lambda factor: solve_laplace_with_holes(((0.3, 0.3, 0.14),), factor)(-SQUARE / 2),
            1,
            1.4,
            1e-11,
        ),
        (lambda factor: solve_screened_poisson(8, HOLES, factor)(PERFORATED_SQUARE), 1, 1.4, 1e-11),
        (lambda factor: solve_forced_heat(8, factor)(BOX * [1, 1, 8]), 1, 1.4, 1e-4),
        (
            lambda factor: solve_gray_scott(4, factor)(BOX * [0.6, 0.6, 4] - [0.3, 0.3, 0]),
            1,
            0.75,
            1e-4,
        ),
        (lambda term_count: solve_poisson(term_count)(L_SHAPE), 32, 44, 1e-7),
        (evaluate_l_shape_modes, 48, 60, 1e-9),
        (lambda rtol: solve_white_dwarf(0.99, rtol)[1](LINE), 3e-14, 1e-12, 1e-11),
        (lambda rtol: solve_bonnor_ebert(rtol)[1](LINE), 3e-14, 1e-12, 1e-11),
        (lambda rtol: solve_lane_emden_ivp(1.5, 15, rtol)(15 * LINE), 3e-14, 1e-12, 1e-9),
        (lambda node_count: interpolate_polytropes(SQUARE * [1, 4], node_count), 32, 40, 1e-11),
        (lambda rtol: solve_blasius(rtol)(15 * LINE), 3e-14, 1e-12, 1e-11),
        (lambda rtol: solve_lorenz(10, 40, 8 / 3, 3, rtol)(3 * LINE), 3e-14, 1e-12, 1e-9),
        (evaluate_diffusion, 200, 300, 1e-12),
        (evaluate_carburizing, 10, 13, 1e-8),
        (lambda count: solve_robertson(1e5, count)(1e5 ** (2 * LINE - 1)), 16, 11, 1e-12),
        (lambda rtol: solve_neutron_star(1e15, rtol)[1](LINE), 3e-14, 1e-12, 1e-11),
        (lambda factor: solve_kuramoto_sivashinsky(1, factor)(FINAL_TIME_LINE), 1, 0.85, 1e-9),
    ],
)
def test_solution_is_independent_of_resolution(
    evaluate, default_resolution, other_resolution, max_difference
):
    values, other_values = evaluate(default_resolution), evaluate(other_resolution)
    differences = np.linalg.norm(values - other_values, axis=0)
    assert (differences < max_difference * np.linalg.norm(other_values, axis=0)).all()


@pytest.mark.parametrize(
    ("n", "radius"),
    [  # From a 40-digit Taylor integration.
        (0, 2.4494897427831781),
        (0.5, 2.7526980540649879),
        (1, 3.1415926535897932),
        (1.5, 3.6537537362191224),
        (3, 6.8968486193769604),
        (4, 14.971546348838095),
        (4.5, 31.836463244694285),
    ],
)
def test_polytrope_radii(n, radius):
    assert solve_polytrope(n)[0] == pytest.approx(radius, rel=1e-12)


def test_polytrope_radius_is_asymptotically_correct_near_index_five():
    assert solve_polytrope(5 - 2**-30)[0] * 2**-30 == pytest.approx(32 * 3**0.5 / np.pi, rel=1e-7)


def test_burgers_solution_has_the_published_derivative_at_the_shock():
    """Basdevant and others (1986): 152.00516 at t = 1.6037 / π."""
    u = solve_burgers(np.array([[1e-7, 1.6037 / np.pi]]), 0.01 / np.pi)
    assert -u.item() / 1e-7 == pytest.approx(152.00516, abs=1e-4)


@pytest.mark.parametrize(
    ("c", "radius"), [(0.01, 5.357089201336394), (0.1, 4.069026655197189), (0.5, 3.532970297059942)]
)
def test_white_dwarf_radii(c, radius):
    assert solve_white_dwarf(c)[0] == pytest.approx(radius, rel=1e-11)


def test_bonnor_ebert_radius():
    assert solve_bonnor_ebert()[0] == pytest.approx(6.4507514441740737, rel=1e-12)


def test_lane_emden_solution_of_index_five_matches_closed_form():
    exact = (1 + (10 * LINE) ** 2 / 3) ** -0.5
    np.testing.assert_allclose(solve_lane_emden_ivp(5, 10)(10 * LINE), exact, rtol=1e-11)


def test_l_shape_has_the_published_eigenvalues():
    """Betcke and Trefethen (2005); the third is that of a unit square."""
    values = [value for value, _ in compute_l_shape_eigenpairs()]
    assert values[:3] == pytest.approx([9.6397238440219, 15.197251926454, 2 * np.pi**2], rel=1e-12)


def test_cavity_has_the_published_minimum_velocity():
    """Botella and Peyret (1998), at Re = 100."""
    above, below = solve_cavity(100)(np.array([[0.5, 0.45811], [0.5, 0.45809]]))
    assert (above - below).item() / 2e-5 == pytest.approx(-0.2140424, abs=5e-7)


def test_robertson_has_the_published_final_state():
    """The Bari test set, at t = 1e11."""
    expected = [0.2083340149701255e-7, 0.8333360770334713e-13, 0.9999999791665050]
    np.testing.assert_allclose(solve_robertson(1e11)(np.array([[1e11]]))[0], expected, rtol=1e-12)


def test_van_der_pol_has_the_published_value():
    """The Bari test set, at μ = 1000 and t = 2000."""
    y = solve_van_der_pol(1000, 3000)(np.array([[2000.0]]))
    assert y.item() == pytest.approx(1.706167732170483, rel=1e-12)


def test_van_der_pol_jump_time_is_independent_of_stage_count():
    def find_third_jump(stage_count):
        solution = solve_van_der_pol(1000, 3000, stage_count)
        return brentq(lambda t: solution(np.array([[t]])).item(), 2000, 3000)

    assert find_third_jump(16) == pytest.approx(find_third_jump(11), abs=1e-10)


def test_stiff_integrator_reports_a_finite_time_singularity():
    with pytest.raises(FloatingPointError, match="step size underflows"):
        integrate_stiff_ode(lambda y: [y[0] ** 2], [1], 2)


def test_neutron_star_has_the_published_mass_and_radius():
    radius, profile = solve_neutron_star(1.28e-3 * DENSITY_UNIT)
    assert radius / 1e5 == pytest.approx(14.15, abs=5e-3)
    assert profile(np.ones((1, 1)))[0, 1] / SOLAR_MASS == pytest.approx(1.400, abs=5e-4)
