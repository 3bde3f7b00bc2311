"""Time to a given accuracy, beside NGSolve and SciPy's Radau method.

Usage: python benchmarks/classical.py, from the checkout, on an idle machine. It resumes, and writes
a table of docs/performance.md. NGSolve is installed into runs/ngsolve-env.
"""

from timeit import repeat

import numpy as np
import torch
from scipy.integrate import solve_ivp
from scipy.special import y0

import pinncat
from lagrange_ext.backend import dde
from pinncat.shorthand import everywhere, laplacian, subtract_disks
from records import create_scoring_set, measure_once, measure_peer, measure_run, write_table

PI = np.pi
HOLE_CENTERS = np.array([(0.3, 0.3), (-0.3, 0.27), (0.31, -0.3), (-0.3, -0.3)])
NGSOLVE_REQUIREMENTS = ["ngsolve", "scipy"]
HEADER = [
    "problem",
    "`tol`",
    "peer",
    "its error",
    "its seconds",
    "our error",
    "our seconds",
    "ours over its",
]


def build_dirichlet_problem(geometry, pde, evaluate_exact):
    return pinncat.Problem(
        coords=("x", "y"),
        outputs="u",
        geometry=geometry,
        pde=pde,
        conditions={"edge": dde.icbc.DirichletBC(geometry, evaluate_exact, everywhere)},
        reference=evaluate_exact,
    )


def twenty_wavelengths():
    def pde(x, u):
        waves = torch.sin(20 * PI * x[:, :1]) * torch.sin(17 * PI * x[:, 1:])
        return laplacian(x, u) + u - (1 - 689 * PI**2) * waves

    return build_dirichlet_problem(
        dde.geometry.Rectangle([-1, -1], [1, 1]),
        pde,
        lambda x: np.sin(20 * PI * x[:, :1]) * np.sin(17 * PI * x[:, 1:]),
    )


def four_holes():
    square = dde.geometry.Rectangle([-0.5, -0.5], [0.5, 0.5])
    return build_dirichlet_problem(
        subtract_disks(square, [(*center, 0.1) for center in HOLE_CENTERS]),
        lambda x, u: laplacian(x, u) + 900 * u,
        lambda x: y0(30 * np.linalg.norm(x[:, None] - HOLE_CENTERS, axis=2)).sum(1, keepdims=True),
    )


def l_shape():
    def evaluate_exact(x):
        angle = (np.arctan2(x[:, 1:], x[:, :1]) + PI / 4) % (2 * PI) - PI / 4
        return np.hypot(x[:, :1], x[:, 1:]) ** (2 / 3) * np.sin(2 / 3 * angle)

    shape = dde.geometry.Polygon([[0, 0], [1, 0], [1, 1], [-1, 1], [-1, -1], [0, -1]])
    return build_dirichlet_problem(shape, laplacian, evaluate_exact)


def compute_robertson_rates(_, y):
    rates = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [rates[1] - rates[0], rates[0] - rates[1] - rates[2], rates[2]]


def compute_van_der_pol_rates(_, y):
    return [y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]]


PLANE_TOLERANCES = {twenty_wavelengths: 1e-9, four_holes: 1e-8, l_shape: 1e-6}
# By entry: the first-order system, its initial state and its final time.
STIFF_SYSTEMS = {
    "robertson": (compute_robertson_rates, [1, 0, 0], 1e5),
    "van-der-pol": (compute_van_der_pol_rates, [2, 0], 3000),
}
STIFF_TOLERANCE = 1e-8


def measure_radau(name):
    """At the largest rtol, a power of ten, at which each output's error is within the tolerance."""
    (compute_rates, initial_state, end), scoring = STIFF_SYSTEMS[name], create_scoring_set(name)
    expected, root_weights = scoring["values"], np.sqrt(scoring["weights"])[:, None]
    for rtol in 10.0 ** np.arange(-5, -14, -1):

        def integrate(rtol=rtol):
            options = {"rtol": rtol, "atol": 1e-6 * rtol, "dense_output": True}
            return solve_ivp(compute_rates, (0, end), initial_state, "Radau", **options)

        values = integrate().sol(scoring["points"][:, 0]).T[:, : expected.shape[1]]
        norms = np.linalg.norm(root_weights * np.array([values - expected, expected]), axis=1)
        if (error := float((norms[0] / norms[1]).max())) <= STIFF_TOLERANCE:
            break
    return {"error": error, "seconds": min(repeat(integrate, number=1, repeat=3))}


def format_row(problem, tol, peer_name, peer):
    run = measure_run(problem, tol=tol)
    assert run["status"] == "converged", run
    cells = [f"`{getattr(problem, '__name__', problem)}`", f"{tol:.0e}", peer_name]
    cells += [text for r in (peer, run) for text in (f"{r['error']:.1e}", f"{r['seconds']:.2f}")]
    return [*cells, f"{run['seconds'] / peer['seconds']:.1f}"]


def main():
    pinncat.solve("bratu")  # the first run also pays for imports
    rows = []
    for problem, tol in PLANE_TOLERANCES.items():
        # NGSolve has threads of its own, which those of BLAS would slow.
        peer = measure_peer("ngsolve", NGSOLVE_REQUIREMENTS, problem, tol, OPENBLAS_NUM_THREADS="1")
        rows.append(format_row(problem, tol, f"NGSolve, order {peer['order']}", peer))
    for name in STIFF_SYSTEMS:
        peer = measure_once(f"radau {name}", lambda name=name: measure_radau(name))
        rows.append(format_row(name, STIFF_TOLERANCE, "Radau", peer))
    write_table("docs/performance.md", HEADER, rows)


if __name__ == "__main__":
    main()
