from math import pi
from typing import Annotated

lazy from torch import Tensor

import pinncat
from pinncat.references.neutron_star import (
    DENSITY_UNIT,
    GEOMETRIC_K,
    GRAVITATIONAL_CONSTANT,
    SOLAR_MASS,
    SPEED_OF_LIGHT,
    solve_neutron_star,
)
from pinncat.shorthand import at
lazy from lagrange_ext.backend import dde

KINDS = ("stars",)
CentralDensity = Annotated[float, pinncat.Range(1e13, 1e16, "of rest mass, in g / cm³")]
G, C = GRAVITATIONAL_CONSTANT, SPEED_OF_LIGHT
K = GEOMETRIC_K * C**2 / DENSITY_UNIT


def neutron_star(central_density: CentralDensity = 1.28e-3 * DENSITY_UNIT) -> pinncat.Problem:
    """Radius and mass of a star in general relativity, in cgs units.

    dP/dr = -G (ρ + P/c²) (m + 4π r³ P/c²) / (r² (1 - 2Gm / (r c²))) and dm/dr = 4π r² ρ, for
    z = r / R on [0, 1], with m(0) = 0, ρ₀(0) given, ρ₀(1) = 0 and R unknown. The rest-mass density
    ρ₀ gives P = K ρ₀² and ρ = ρ₀ + P/c². In units with G = c = M☉ = 1, K = 100 and the default
    ρ₀(0) is 1.28e-3: a star of 1.400 solar masses and 14.15 km. The first equation is divided by
    ρ₀, or ρ₀ = 0 would solve it on any part of the star.

    Source: Oppenheimer and Volkoff, doi:10.1103/PhysRev.55.374, with the test star of Font and
    others, doi:10.1103/PhysRevD.65.084024.
    """
    radius = pinncat.Unknown(start=1e6, positive=True)
    star = dde.geometry.Interval(0, 1)

    def pde(z: Tensor, y: Tensor) -> list[Tensor]:
        rho0, m = y.split(1, dim=1)
        r, p = radius.value * z, K * rho0**2
        rho = rho0.abs() + p / C**2  # never negative, so ρ₀ has only one zero
        enthalpy = 1 + 2 * K * rho0 / C**2  # (ρ + P/c²) / ρ₀
        gravity = G * (m + 4 * pi * r**3 * p / C**2) / (r**2 * (1 - 2 * G * m / (r * C**2)))
        return [
            2 * K * dde.grad.jacobian(rho0, z) / radius.value + enthalpy * gravity,
            dde.grad.jacobian(m, z) / radius.value - 4 * pi * r**2 * rho,
        ]

    expected_radius, profile = solve_neutron_star(central_density)
    return pinncat.Problem(
        coords=("z",),
        outputs=("rho0", "m"),
        geometry=star,
        pde=pde,
        conditions={
            "central density": dde.icbc.DirichletBC(star, lambda z: central_density, at(0), 0),
            "central mass": dde.icbc.DirichletBC(star, lambda z: 0, at(0), 1),
            "surface": dde.icbc.DirichletBC(star, lambda z: 0, at(1), 0),
        },
        unknowns={"R": radius},
        reference=pinncat.Reference(profile, {"R": expected_radius}),
        derived={
            "solar_masses": lambda result: float(result.predict([[1.0]])[0, 1]) / SOLAR_MASS,
            "radius_km": lambda result: result.unknowns["R"].value / 1e5,
        },
    )
