"""Access to the derivatives that a user's function takes, while it runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lagrange_ext.autodiff.tracing import get_differentiated_values, mark_sum


class DerivativeRecorder(TorchFunctionMode):
    """A context manager for the calls of `torch.autograd.grad` with respect to `x`, (N, dim).

    Args:
        replacements: By a call's index, the values, (N, dim), that it returns in place of its own,
            except where they are NaN. The result's graph remains the call's.

    Attributes:
        quantities: The differentiated values of each call: (N,).
        perturbations: A zero leaf tensor that is added to each result.
    """

    def __init__(self, x: Tensor, replacements: Mapping[int, Tensor] | None = None) -> None:
        super().__init__()
        self._x, self._replacements = x, replacements or {}
        self.quantities, self.perturbations = list[Tensor](), list[Tensor]()

    def __torch_function__(
        self,
        func: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        mark_sum(func, args, result)
        if func is not torch.autograd.grad or args[1][0] is not self._x or result[0] is None:
            return result
        gradient, *others = result
        if (values := self._replacements.get(len(self.quantities))) is not None:
            gradient = gradient + (values - gradient).detach().nan_to_num()
        self.quantities.append(get_differentiated_values(args, kwargs or {}, len(self._x)))
        self.perturbations.append(torch.zeros_like(gradient, requires_grad=True))
        return gradient + self.perturbations[-1], *others

    def find_outermost_calls(self) -> list[int]:
        """Those whose results no other call differentiates."""
        total = torch.stack(self.quantities).sum()
        gradients = torch.autograd.grad(
            total, self.perturbations, retain_graph=True, allow_unused=True
        )
        return [index for index, gradient in enumerate(gradients) if gradient is None]
