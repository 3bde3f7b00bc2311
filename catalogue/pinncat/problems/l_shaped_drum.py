import pinncat
from pinncat.references.l_shape import VERTICES, compute_l_shape_eigenpairs
from pinncat.shorthand import laplacian, spectrum, vanishing_and_normalised
lazy import lagrange_ext as ext
lazy from lagrange_ext.backend import dde

KINDS = ("eigenvalues",)


def l_shaped_drum() -> pinncat.Problem:
    """Vibrations of a membrane of three unit squares, singular at the re-entrant corner.

    -Δu = λ u on [-1, 1]² without its upper right quarter, with u = 0 on the edge and ∫u² = 1.

    Source: Fox, Henrici and Moler, doi:10.1137/0704008.
    Aid: corner features, for the architecture mlp.
    """
    eigenvalue = pinncat.Unknown(start=5, positive=True)
    geometry = dde.geometry.Polygon(VERTICES)
    return pinncat.Problem(
        coords=("x", "y"),
        outputs=("u",),
        geometry=geometry,
        pde=lambda x, u: laplacian(x, u) + eigenvalue.value * u,
        conditions=vanishing_and_normalised(geometry),
        unknowns={"lambda": eigenvalue},
        reference=spectrum("lambda", compute_l_shape_eigenpairs()),
        features=ext.corner_features(geometry),
        settings={"modes": 3, "mlp": {"tol": 1e-4}},
    )
