import pinncat
from pinncat.references.l_shape import VERTICES, solve_poisson
from pinncat.shorthand import everywhere, laplacian
lazy import lagrange_ext as ext
lazy from lagrange_ext.backend import dde

KINDS = ("benchmarks",)


def poisson_l() -> pinncat.Problem:
    """A uniform load on an L-shape, singular at the re-entrant corner.

    -Δu = 1 on [-1, 1]² without its upper right quarter, with u = 0 on the edge.

    Source: Lu, Meng, Mao and Karniadakis, doi:10.1137/19M1274067.
    Aid: corner features, for the architecture mlp.
    """
    geometry = dde.geometry.Polygon(VERTICES)
    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u",),
        geometry=geometry,
        pde=lambda x, u: laplacian(x, u) + 1,
        conditions={"edge": dde.icbc.DirichletBC(geometry, lambda x: 0, everywhere)},
        reference=lambda points: solve_poisson()(points),
        features=ext.corner_features(geometry),
        settings={"mlp": {"tol": 1e-4}},
    )
