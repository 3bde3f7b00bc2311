"""Fits with several experiments or an unknown field, and synthetic data for them."""

from typing import Annotated

import deepxde as dde
import numpy as np
import torch
from scipy.optimize import brentq

from pinncat import Interpolant, Range, Unknown, UnknownField
from pinncat.shorthand import at, over_time
from user_problems import Interval, Time, build_problem, create_initial_conditions, d

SIGMA, TRUE_CONSTANTS = 0.01, (0.3, 5e4)
Temperature = Annotated[float, Range(250, 400, "K")]


def compute_rate(constants, temperature, exp=np.exp):
    return constants[0] * exp(-constants[1] / 8.314 * (1 / temperature - 1 / 320))


def compute_concentration(constants, temperature, time):
    return 1 / (1 + compute_rate(constants, temperature) * time)


def create_kinetics(k=None, energy=None):
    """A reaction of second order. `k` and `energy` are arguments of `Unknown`."""

    def kinetics(T: Temperature = 300.0):
        span = Time(0, 10)
        unknowns = {
            "k": Unknown(**{"start": 0.5} | (k or {})),
            "E": Unknown(**{"start": 3e4} | (energy or {})),
        }

        def compute_loss_rate(t, a):
            return compute_rate([u.value for u in unknowns.values()], T, torch.exp) * a**2

        return build_problem(
            "t",
            "a",
            span,
            lambda t, a: d(a, t) + compute_loss_rate(t, a),
            create_initial_conditions(span, [1]),
            unknowns=unknowns,
            observables={"slope": lambda t, a: d(a, t), "rate": compute_loss_rate},
            derived={"remainder": lambda result: result.predict([5.0]).item()},
        )

    return kinetics


def sample_kinetics(temperatures=(320, 300, 340), count=8, seed=0):
    time, temperature = (
        np.tile(np.linspace(1, 10, count), len(temperatures)),
        np.repeat(temperatures, count),
    )
    exact = compute_concentration(TRUE_CONSTANTS, temperature, time)
    values = np.random.default_rng(seed).normal(exact, SIGMA)
    return {"t": time, "T": temperature, "a": values, "sigma": SIGMA}


def create_forced_decay(**options):
    """y' = -rate y + source(t). `options` are arguments of `UnknownField`."""

    def forced_decay(rate=1.0):
        span, source = Time(0, 1), UnknownField(**{"coords": "t", "start": 0.0} | options)
        return build_problem(
            "t",
            "y",
            span,
            lambda t, y: d(y, t) + rate * y - source.value(t),
            create_initial_conditions(span, [0]),
            unknown_fields={"source": source},
        )

    return forced_decay


def sample_forced_decay(rates=(1, 2), end=1.0, count=15, seed=0):
    """For the source cos 3t."""
    time, rate = np.tile(np.linspace(end / count, end, count), len(rates)), np.repeat(rates, count)
    exact = (rate * (np.cos(3 * time) - np.exp(-rate * time)) + 3 * np.sin(3 * time)) / (
        rate**2 + 9
    )
    values = np.random.default_rng(seed).normal(exact, SIGMA / 5)
    return {"t": time, "rate": rate, "y": values, "sigma": SIGMA / 5}


def carburizing(temperature=1203.0):
    """The entry carburizing-boost-diffuse, with its transfer coefficient and energy unknown."""
    bar = over_time(Interval(0, 3), 21_600)
    potential = Interpolant((0, 14_400, 21_600), (1.15, 0.8, 0.8), kind="previous")
    transfer, energy = Unknown(1e-4, positive=True), Unknown(1.5e5, positive=True)

    def compute_flux(x, c):
        exponent = -1.6 * c - (energy.value - 27_600 * c) / (8.314 * temperature)
        return -47 * torch.exp(exponent) * d(c, x, j=0)

    def compute_imbalance(x, c, _):
        return compute_flux(x, c) - transfer.value * (potential(x[:, 1:]) - c)

    def find_case_depth(result):
        return brentq(lambda x: result.predict([[x, 21_600]]).item() - 0.4, 0, 3)

    return build_problem(
        "x t",
        "c",
        bar,
        lambda x, c: d(c, x, j=1) + d(compute_flux(x, c), x, j=0),
        create_initial_conditions(bar, [0.2])
        | {
            "surface": dde.icbc.OperatorBC(bar, compute_imbalance, at(0)),
            "core": dde.icbc.NeumannBC(bar, lambda x: 0, at(3)),
        },
        unknowns={"transfer": transfer, "energy": energy},
        derived={"case_depth": find_case_depth},
    )
