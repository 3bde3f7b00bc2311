"""The plane problems of `classical.py` in NGSolve, at the quickest mesh and order that reach `tol`.

It needs a separate environment, with NGSolve and SciPy installed.
Usage: python peer_ngsolve.py PROBLEM TOL SCORING.npz; it prints JSON.
"""

import json
import sys
import time

import ngsolve as ng
import numpy as np
from netgen.geom2d import SplineGeometry
from ngsolve.meshes import MakeStructured2DMesh
from scipy.interpolate import make_interp_spline
from scipy.special import y0

PI = np.pi
HOLE_CENTERS = (0.3, 0.3), (-0.3, 0.27), (0.31, -0.3), (-0.3, -0.3)
ORDERS = range(4, 31)
REPEAT_COUNT = 3


def create_twenty_wavelengths(cell_count, order):
    """Each problem gives its mesh, the factor c and the source f of -Δu + c u = f, and its data."""
    mesh = MakeStructured2DMesh(
        nx=cell_count, ny=cell_count, mapping=lambda x, y: (2 * x - 1, 2 * y - 1)
    )
    exact = ng.sin(20 * PI * ng.x) * ng.sin(17 * PI * ng.y)
    return mesh, -1, (689 * PI**2 - 1) * exact, ng.CF(0)


def create_four_holes(max_width, order):
    geometry = SplineGeometry()
    geometry.AddRectangle((-0.5, -0.5), (0.5, 0.5))
    for center in HOLE_CENTERS:
        geometry.AddCircle(center, 0.1, leftdomain=0, rightdomain=1)
    mesh = ng.Mesh(geometry.GenerateMesh(maxh=max_width))
    mesh.Curve(order)
    radii = np.geomspace(0.05, 1.3, 600)  # NGSolve has no Bessel function
    spline = make_interp_spline(radii, y0(30 * radii), 7)
    bessel = ng.BSpline(8, spline.t.tolist(), spline.c.tolist())
    data = sum(bessel(ng.sqrt((ng.x - x) ** 2 + (ng.y - y) ** 2)) for x, y in HOLE_CENTERS)
    return mesh, -900, ng.CF(0), data


def create_l_shape(level_count, order):
    geometry = SplineGeometry()
    vertices = (0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)
    points = [geometry.AppendPoint(*vertex, hpref=vertex == (0, 0)) for vertex in vertices]
    for start, end in zip(points, [*points[1:], points[0]], strict=True):
        geometry.Append(["line", start, end])
    mesh = ng.Mesh(geometry.GenerateMesh(maxh=1))
    mesh.RefineHP(level_count, 0.25)
    angle = ng.atan2(-ng.x - ng.y, ng.y - ng.x) + 3 * PI / 4  # its cut is in the removed quarter
    return mesh, 0, ng.CF(0), (ng.x**2 + ng.y**2) ** (1 / 3) * ng.sin(2 / 3 * angle)


# With each, the values of its mesh parameter that are tried.
PROBLEMS = {
    "twenty_wavelengths": (create_twenty_wavelengths, (8, 12, 20, 32)),
    "four_holes": (create_four_holes, (0.2, 0.1, 0.05)),
    "l_shape": (create_l_shape, (6, 8, 10)),
}


def solve_problem(create_problem, mesh_parameter, order):
    """With static condensation and a sparse Cholesky factorization."""
    mesh, factor, source, data = create_problem(mesh_parameter, order)
    space = ng.H1(mesh, order=order, dirichlet=".*")
    u, v = space.TnT()
    form = (ng.grad(u) * ng.grad(v) + factor * u * v) * ng.dx
    matrix = ng.BilinearForm(form, symmetric=True, condense=True).Assemble()
    load = ng.LinearForm(space)
    load += source * v * ng.dx(bonus_intorder=4)
    solution = ng.GridFunction(space)
    solution.Set(data, ng.BND)
    residual = (load.Assemble().vec - matrix.mat * solution.vec).Evaluate()
    residual += matrix.harmonic_extension_trans * residual
    solution.vec.data += matrix.mat.Inverse(space.FreeDofs(True), "sparsecholesky") * residual
    solution.vec.data += matrix.harmonic_extension * solution.vec
    solution.vec.data += matrix.inner_solve * residual
    return solution


def main(name, tol, scoring_path):
    points, expected = (np.load(scoring_path)[key] for key in ("points", "values"))
    create_problem, mesh_parameters = PROBLEMS[name]

    def measure_run(mesh_parameter, order):
        start_time = time.perf_counter()
        with ng.TaskManager():
            solution = solve_problem(create_problem, mesh_parameter, order)
        seconds = time.perf_counter() - start_time
        values = solution(solution.space.mesh(*points.T.copy()))
        error = np.linalg.norm(values - expected) / np.linalg.norm(expected)
        return {"seconds": seconds, "error": float(error), "order": order}

    runs = []
    for mesh_parameter in mesh_parameters:
        for order in ORDERS:
            run = measure_run(mesh_parameter, order)
            if run["error"] <= tol:
                runs += [
                    run,
                    *(measure_run(mesh_parameter, order) for _ in range(REPEAT_COUNT - 1)),
                ]
            if run["error"] <= tol or any(run["seconds"] > 2 * other["seconds"] for other in runs):
                break
    print(json.dumps(min(runs, key=lambda run: run["seconds"])))


if __name__ == "__main__":
    ng.ngsglobals.msg_level = 0
    main(sys.argv[1], float(sys.argv[2]), sys.argv[3])
