"""The point from which the solver continues: that of a warm start, or of an unfinished run."""

from dataclasses import astuple, dataclass, fields, replace
from typing import cast

import numpy as np
import torch

from lagrange_ext.assembly.least_squares_problem import LeastSquaresProblem
from lagrange_ext.initialization.initial_guess import create_random_start
from lagrange_ext.initialization.output_scaling import rescale_outputs
from lagrange_ext.initialization.resume_state import ResumeState
from lagrange_ext.initialization.warm_start import WarmStart
from lagrange_ext.networks.iterate import NetworkIterate
from lagrange_ext.networks.mlp import MLP
from lagrange_ext.networks.network import Network
from lagrange_ext.solver.options import SolverOptions
from lagrange_ext.solver.policy import estimate_correction_flops
from lagrange_ext.solver.state import Attempt, Stage


@dataclass(frozen=True)
class ResumePoint:
    """`SolverState` documents `stage`, `attempt` and `flop_budget`.

    Attributes:
        horizon: The box fraction of the time up to which a march has trained `iterate`.
        first_steps: Of the first outer iteration, if not those of `attempt`.
    """

    iterate: NetworkIterate
    damping: float
    stage: Stage
    attempt: Attempt
    flop_budget: float
    horizon: float = 1.0
    first_steps: int | None = None

    def pack(self) -> ResumeState:
        mlp = self.iterate.architecture
        assert isinstance(mlp, MLP)
        is_shallow = self.stage is Stage.SHALLOW
        return {
            "sizes": np.array(mlp.sizes),
            "weights": mlp.denormalize_weights(self.iterate.weights).numpy(force=True),
            "scale": mlp.scale.numpy(force=True),
            "variables": self.iterate.variables.numpy(force=True),
            "attempt": np.array(astuple(self.attempt)),
            "schedule": np.array([self.damping, is_shallow, self.flop_budget, self.horizon]),
        }

    @classmethod
    def unpack(cls, state: ResumeState, template: NetworkIterate) -> ResumePoint:
        """`template` supplies the features and the activation."""
        weights, scale, variables = (
            torch.tensor(state[key]) for key in ("weights", "scale", "variables")
        )
        iterate = _create_iterate(
            template.with_output_scale(scale), state["sizes"].tolist(), weights
        )
        values = zip(fields(Attempt), state["attempt"].tolist(), strict=True)
        attempt = Attempt(*(cast(type, f.type)(value) for f, value in values))
        damping, is_shallow, flop_budget, horizon = state["schedule"].tolist()
        stage = Stage.SHALLOW if is_shallow else Stage.DEEP
        return cls(iterate.with_variables(variables), damping, stage, attempt, flop_budget, horizon)


def create_warm_point(
    problem: LeastSquaresProblem,
    start: WarmStart,
    template: NetworkIterate,
    options: SolverOptions,
) -> ResumePoint:
    """Its own weights, if they can be used; else a fit of the `template` architecture to it."""
    attempt, stage, flop_budget = Attempt(options.initial_steps), Stage.DEEP, 0.0
    if start.is_compatible and isinstance(net := start.net, Network):
        linears = cast(list[torch.nn.Linear], net.linears)
        layers = [torch.cat([layer.weight, layer.bias[:, None]], 1) for layer in linears]
        weights = torch.cat([layer.detach().ravel() for layer in layers]).to(template.weights)
        iterate = _create_iterate(template, list(net.sizes), weights)
        iterate = rescale_outputs(problem, iterate, loss=0.0)
        # It may refine at once to the basis that confirmed the earlier solution.
        size = options.basis_growth * max(int(net.directions.count_nonzero()), len(weights))
        flop_budget = 2 * estimate_correction_flops(size, options)
        if len(net.sizes) < len(cast(MLP, template.architecture).sizes):
            stage = Stage.SHALLOW
    else:
        iterate = create_random_start(problem, template, start.create_function(problem.domain))
    iterate = iterate.with_variables(start.compute_vector(problem.variables))
    return ResumePoint(
        iterate, options.warm_damping, stage, attempt, flop_budget, first_steps=options.warm_steps
    )


def _create_iterate(
    template: NetworkIterate, sizes: list[int], weights: torch.Tensor
) -> NetworkIterate:
    """The network of these layer sizes and denormalized weights, in the scales of `template`."""
    mlp = template.architecture
    assert isinstance(mlp, MLP)
    mlp = replace(mlp, sizes=tuple(sizes), activations=mlp.activations[:1] * (len(sizes) - 2))
    return NetworkIterate(mlp, mlp.normalize_weights(weights), template.variables)
