"""Solutions in closed form.

Each function takes points of shape (N, coords), with time last, and returns values of shape
(N, outputs). The entry that uses it cites the problem's source.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy.special import erf


def evaluate_carbon_profile(points: np.ndarray, diffusivity: float | np.ndarray) -> np.ndarray:
    """u = 1.2 - erf(x / 2√(D t)), which solves u_t = D u_xx for x > 0.

    The conditions are u(x, 0) = 0.2 and u(0, t) = 1.2. `diffusivity` is D, as a number or of
    shape (N, 1).

    Source: Crank, The Mathematics of Diffusion, chapter 3.
    """
    x, t = points[:, :1], points[:, 1:]
    return 1.2 - erf(x / (2 * np.sqrt(diffusivity * t) + 1e-300))


def evaluate_ramped_carbon_profile(
    points: np.ndarray, diffusivity: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The carbon profile for a time-dependent D, given as the elementwise `diffusivity(t)`.

    It equals the profile for the mean of D over [0, t], which a Gauss-Legendre rule computes.

    Source: Crank, The Mathematics of Diffusion, chapter 7.
    """
    nodes, weights = np.polynomial.legendre.leggauss(16)
    mean = diffusivity(points[:, 1:] * (nodes + 1) / 2) @ weights / 2
    return evaluate_carbon_profile(points, mean[:, None])


def evaluate_decaying_sine(points: np.ndarray, rate: float) -> np.ndarray:
    """The manufactured solution u = exp(-rate t) sin x."""
    return np.exp(-rate * points[:, 1:]) * np.sin(points[:, :1])


def evaluate_sine_product(points: np.ndarray, a1: float, a2: float) -> np.ndarray:
    """The manufactured solution u = sin(a1 π x) sin(a2 π y)."""
    return np.sin(a1 * np.pi * points[:, :1]) * np.sin(a2 * np.pi * points[:, 1:])


def evaluate_sine_sum(points: np.ndarray) -> np.ndarray:
    """u = Σ sin(π xᵢ / 2), which solves -Δu = π² u / 4 in any dimension."""
    return np.sin(np.pi / 2 * points).sum(1, keepdims=True)


def evaluate_burgers_front(points: np.ndarray, nu: float) -> np.ndarray:
    """u = 1 / (1 + exp((x + y - t) / 2ν)), which solves u_t + u (u_x + u_y) = ν Δu."""
    x, y, t = np.hsplit(points, 3)
    return (1 - np.tanh((x + y - t) / (4 * nu))) / 2


def evaluate_advected_sine(points: np.ndarray, speed: float) -> np.ndarray:
    """u = sin(x - β t), which solves u_t + β u_x = 0 for β = `speed`."""
    return np.sin(points[:, :1] - speed * points[:, 1:])


def evaluate_standing_wave(points: np.ndarray, speed: float) -> np.ndarray:
    """u = sin πx cos πct + sin 4πx cos 4πct / 2, which solves u_tt = c² u_xx for c = `speed`."""
    x, ct = np.pi * points[:, :1], np.pi * speed * points[:, 1:]
    return np.sin(x) * np.cos(ct) + np.sin(4 * x) * np.cos(4 * ct) / 2


def evaluate_kovasznay(points: np.ndarray, reynolds: float) -> np.ndarray:
    """(u, v, p) of Kovasznay's solution of the steady Navier-Stokes equations.

    u = 1 - exp(λx) cos 2πy, v = λ exp(λx) sin 2πy / 2π and p = (1 - exp(2λx)) / 2, with
    λ = Re / 2 - √(Re² / 4 + 4π²) and Re = `reynolds`.

    Source: Kovasznay, doi:10.1017/S0305004100023999.
    """
    rate = reynolds / 2 - np.hypot(reynolds / 2, 2 * np.pi)
    decay, angle = np.exp(rate * points[:, :1]), 2 * np.pi * points[:, 1:]
    velocity = [1 - decay * np.cos(angle), rate / (2 * np.pi) * decay * np.sin(angle)]
    return np.hstack([*velocity, (1 - decay**2) / 2])


def evaluate_plate_displacement(points: np.ndarray) -> np.ndarray:
    """The manufactured displacement u = cos 2πx sin πy and v = y⁴ sin πx."""
    x, y = np.hsplit(points, 2)
    return np.hstack([np.cos(2 * np.pi * x) * np.sin(np.pi * y), np.sin(np.pi * x) * y**4])


def evaluate_anisotropic_decay(points: np.ndarray, wavenumber: float) -> np.ndarray:
    """u = sin kπx sin πy exp(-(1 + (k/500)²) t), which solves u_t = u_xx / (500π)² + u_yy / π²."""
    rate = 1 + (wavenumber / 500) ** 2
    return evaluate_sine_product(points[:, :2], wavenumber, 1) * np.exp(-rate * points[:, 2:])


def evaluate_forced_membrane(points: np.ndarray) -> np.ndarray:
    """The manufactured solution u = (sin πx sinh πy + sinh 3πx sin 2πy) cos πt."""
    x, y, t = np.hsplit(np.pi * points, 3)
    return (np.sin(x) * np.sinh(y) + np.sinh(3 * x) * np.sin(2 * y)) * np.cos(t)


def evaluate_growing_exponential(points: np.ndarray) -> np.ndarray:
    """The manufactured solution u = exp(|x|² / 2 + t), in any dimension."""
    return np.exp((points[:, :-1] ** 2).sum(1, keepdims=True) / 2 + points[:, -1:])
