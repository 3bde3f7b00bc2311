"""Chooses the duration of each slab of a march."""

import math

import numpy as np

from lagrange_ext.discretization.context import Context
from lagrange_ext.piecewise.refinement import MIN_WIDTH

INITIAL_DURATION = 1 / 8  # in box fractions
MIN_RELATIVE_DURATION = 1e-14  # to the time, which is rounded
ROUNDING_ERROR = 5e-15  # a smaller indicator shows nothing of the duration
MAX_GROWTH_PER_DEGREE, GROWTH_MARGIN = 0.6, 0.7  # of a perturbation's exponent over a slab
MIN_GROWTH_EXPONENT = 1e-3  # over a slab; it keeps the limit on the duration finite
# The error's order in the duration, and the fraction of the tolerance to aim at. Elsewhere the
# order is the degree.
SMOOTH_FRACTION = 0.2
RESTART_ORDER, RESTART_FRACTION = 2, 0.6  # of a PDE's slab that begins at a jump or kink in time
ROUGH_ORDER, ROUGH_FRACTION = 3, 0.5  # where a table's kinks move with the solution
# Factors on the duration:
FAILURE_FACTOR = 0.3  # after Newton's method has failed
REJECTION_FACTORS, RESTART_FACTORS, MAX_FACTOR = (0.1, 0.7), (0.02, 0.5), 4.0
KEPT_FACTORS = 0.9, 1.25  # between these it is not changed, so that the factors can be used again
FUTILE_FACTOR, FUTILE_RATIO = 0.2, 0.9  # on the duration, and then on the error
MAX_TREND = 2  # of the suitable duration from slab to slab, as a layer spreads
MAX_STRETCH = 1.1  # to reach a breakpoint or the end


class DurationController:
    """For slabs of `degree` in time, whose indicators must stay below `tolerance`.

    Each slab calls `begin_slab`; then `choose_stop` and a `record` method for each attempt; and
    then `accept`.
    """

    def __init__(self, context: Context, degree: int, tolerance: float) -> None:
        self._domain, self._degree, self._tolerance = context.problem.domain, degree, tolerance
        self._stops = np.append(context.interfaces.breakpoints[-1], self._domain.upper[-1])
        self._is_rough = context.interfaces.has_rough_flux and self._domain.dim > 1
        self._planned = INITIAL_DURATION * float(self._domain.extent[-1])
        self._max_duration = context.max_widths.get(self._domain.dim - 1, math.inf)
        self._after_breakpoint = math.inf  # that would have suited the last one
        self._last_suitable = 0.0
        self._excess_slab_count = 0.0  # that a longer duration would have saved so far

    @property
    def is_at_restart(self) -> bool:
        """Whether the slab begins where the solution may be singular."""
        return self._is_first or self._is_at_breakpoint

    def plan(self, duration: float) -> None:
        self._planned = duration

    def begin_slab(self, time: float) -> None:
        self._is_at_breakpoint, self._is_first = time in self._stops, time == self._domain.lower[-1]
        self._rejection_count, self._has_failed = 0, False
        self._shortened = (0.0, math.inf)  # the duration and the error of the last such attempt
        if self._is_at_breakpoint and self._after_breakpoint < math.inf:
            self._planned, self._last_suitable = self._after_breakpoint, 0.0

    def choose_stop(self, time: float, limit: float) -> float | None:
        """The end of the next attempt, at most `limit`; None if it is too short to resolve."""
        self._planned = min(self._planned, self._max_duration)
        if self._planned < max(
            MIN_RELATIVE_DURATION * abs(time), MIN_WIDTH * self._domain.extent[-1]
        ):
            return None
        end = float(min(self._stops[np.searchsorted(self._stops, time, "right")], limit))
        stop = end if end - time < MAX_STRETCH * self._planned else time + self._planned
        self._duration = stop - time
        return stop

    def record_failure(self) -> None:
        self._planned, self._has_failed = FAILURE_FACTOR * self._duration, True

    def record_attempt(self, time_error: float, growth_rate: float, has_stages: bool) -> bool:
        """Returns whether the slab is short enough to follow a perturbation of `growth_rate`.

        A longer one would damp it, however small its indicator.
        """
        ratio, self._time_error = self._tolerance / time_error, time_error
        self._factor = (SMOOTH_FRACTION * ratio) ** (1 / self._degree)
        if self._is_rough:
            self._factor = (ROUGH_FRACTION * ratio) ** (1 / ROUGH_ORDER)
        self._is_restart = has_stages and self.is_at_restart
        self._max_trend = (
            MAX_TREND if has_stages and time_error < self._tolerance * SMOOTH_FRACTION else 1
        )
        self._restart_factor = (RESTART_FRACTION * ratio) ** (1 / RESTART_ORDER)
        self._factor = (
            max(self._factor, MAX_FACTOR) if time_error < ROUNDING_ERROR else self._factor
        )
        limit = (
            MAX_GROWTH_PER_DEGREE
            * self._degree
            / max(growth_rate, MIN_GROWTH_EXPONENT / self._duration)
        )
        self._factor = min(self._factor, GROWTH_MARGIN * limit / self._duration)
        if self._duration > limit:
            self._planned = GROWTH_MARGIN * limit
        return self._duration <= limit

    def shorten(self) -> None:
        """A repeated rejection shows a lower order than the degree's, as at an unresolved layer."""
        self._rejection_count, self._shortened = (
            self._rejection_count + 1,
            (self._duration, self._time_error),
        )
        factor = np.clip(self._factor**self._rejection_count, *REJECTION_FACTORS)
        factor = np.clip(self._restart_factor, *RESTART_FACTORS) if self._is_restart else factor
        self._planned, self._excess_slab_count = factor * self._duration, 0.0

    def undo_shortening(self) -> bool:
        """Return to the last duration, if a far shorter one has left the error in time as it was.

        That error is then the jump from a start that the cells cannot represent.
        """
        duration, error = self._shortened
        is_futile = (
            self._duration < FUTILE_FACTOR * duration and self._time_error > FUTILE_RATIO * error
        )
        if is_futile:
            self._planned, self._rejection_count, self._shortened = duration, 0, (0.0, math.inf)
        return is_futile

    def accept(self, refactorization_cost: float) -> None:
        """The trend of the suitable duration is extrapolated (Gustafsson's controller).

        Costly factors are kept until longer slabs would have saved as much as new ones cost.
        """
        factor = min(self._factor, 1) if self._has_failed else self._factor
        if self._is_restart and not self._has_failed:  # the next slab begins on a smooth solution
            factor, self._last_suitable = max(factor, MAX_FACTOR), 0.0
            if self._is_at_breakpoint:
                self._after_breakpoint = self._duration * min(
                    max(self._restart_factor, 1), MAX_FACTOR**2
                )
        if factor >= 1 and self._duration < KEPT_FACTORS[0] * self._planned:
            return  # a breakpoint has cut it short
        suitable = factor * self._duration
        if self._last_suitable and not self._is_rough:
            factor *= np.clip(suitable / self._last_suitable, FAILURE_FACTOR, self._max_trend)
        self._last_suitable = suitable if factor < MAX_FACTOR else 0.0
        self._excess_slab_count += max(1 - 1 / factor, 0)
        is_amortized = self._excess_slab_count >= refactorization_cost
        if is_amortized and not KEPT_FACTORS[0] < factor < KEPT_FACTORS[1]:
            self._planned, self._excess_slab_count = min(factor, MAX_FACTOR) * self._duration, 0.0
