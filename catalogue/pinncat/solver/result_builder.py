"""From trained models to a `Result`, with one for each experiment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import lagrange_ext as ext
from lagrange_ext import Status
from lagrange_ext.geometry.records import record_geometry
from pinncat.modeling.observations import describe_observations
from pinncat.results.data import UnknownEstimate
from pinncat.results.result import Result
from pinncat.solver.derived import add_derived_quantities, compute_derived_values
from pinncat.solver.estimates import (
    collect_unknowns,
    count_fitted_variables,
    evaluate_series,
    measure_fit,
)
from pinncat.solver.preparation import PreparedRun
from pinncat.solver.reference_error import describe_scored_region
from pinncat.specification.job import Job
from pinncat.specification.measurements import Measurements

# What a derived quantity's function is told of a solution while its error is estimated.
UNFINISHED_TRAINING = ext.TrainingResult(Status.CONVERGED, "", None, [], 0.0)
CHECKPOINT_MESSAGE = "This is a checkpoint of a run that had not ended. Go on with --resume."


class ResultBuilder:
    """`runs` are those of the experiments of `job`.

    Attributes:
        primary: The run whose solution the result holds: the first at the caller's parameters.
    """

    def __init__(self, job: Job, runs: Sequence[PreparedRun], mode_index: int) -> None:
        self._job, self._runs, self._mode_index = job, runs, mode_index
        source = runs[0].job.observations
        self._columns = list(source.params) if isinstance(source, Measurements) else []
        self._report = source.report if isinstance(source, Measurements) else None
        given = {name: job.params[name] for name in self._columns if name in job.given_names}
        self._primary_index = next(
            index
            for index, run in enumerate(runs)
            if all(run.job.params[k] == v for k, v in given.items())
        )
        self.primary = runs[self._primary_index]
        self._create_template = cache(self._describe_run)

    def create_derive_function(self, run: PreparedRun) -> Callable[[], list[float]] | None:
        """The argument `derive` of `lagrange_ext.train`."""
        create_result = partial(self._create_snapshot, run)
        return (
            partial(compute_derived_values, run.problem, create_result)
            if run.problem.derived
            else None
        )

    def create_result(self, training: ext.TrainingResult) -> Result:
        """`errors` and `derived` are left empty."""
        items: dict[str, Any] = {}
        for run in self._runs:
            items |= {k: v for k, v in run.problem.variables.items() if k not in items}
        unknowns, fields = collect_unknowns(items, training)
        all_series = [evaluate_series(run, training) for run in self._runs]
        pooled = [part for series in all_series for part in series]
        fitted_count, results = count_fitted_variables(items, training), []
        row_count = sum(len(part.values) for part in pooled)
        for run, own, series in zip(
            self._runs, self._list_trainings(training), all_series, strict=True
        ):
            share = sum(len(part.values) for part in series) / (row_count or 1)
            chi_square, freedom = measure_fit(series, fitted_count and share * fitted_count)
            result = replace(
                _add_training(self._create_snapshot(run), own),
                seconds=training.seconds,
                unknowns={
                    n: _select_correlations(unknowns[n], run.problem.unknowns)
                    for n in run.problem.unknowns
                },
                unknown_fields={name: fields[name] for name in run.problem.unknown_fields},
                series=series,
                chi_square=chi_square,
                degrees_of_freedom=freedom,
            )
            results.append(result)
        chi_square, freedom = measure_fit(pooled, fitted_count)
        result = _add_training(results[self._primary_index], training)
        return replace(
            result,
            interfaces=results[self._primary_index].interfaces,
            notes=training.notes + self._explain_missing_stderr(training),
            observations=describe_observations([(r.measurements, r.problem) for r in self._runs]),
            unknowns=unknowns,
            unknown_fields=fields,
            chi_square=chi_square,
            degrees_of_freedom=freedom,
            experiments=[
                r
                for r, run in zip(results, self._runs, strict=True)
                if self._columns and run.measurements
            ],
        )

    def create_checkpoint(self, history: list[ext.HistoryRecord]) -> Result:
        """The models' present solution, as the result of an interrupt after `history`."""
        estimate, seconds = history[-1].error_estimate, history[-1].seconds
        if estimate is not None and estimate <= self.primary.settings.tol:  # not yet checked
            estimate = None
        training = ext.TrainingResult(Status.INTERRUPTED, CHECKPOINT_MESSAGE, estimate, [], seconds)
        experiments = [training] * len(self._runs)
        return self.create_result(replace(training, history=list(history), experiments=experiments))

    def add_derived_quantities(self, result: Result, training: ext.TrainingResult) -> Result:
        """Return the result of `create_result` with them, in each experiment too."""

        def add_quantities(part: Result, index: int) -> Result:
            run, own = self._runs[index], self._list_trainings(training)[index]
            return add_derived_quantities(
                part, run.problem, own, partial(self._create_snapshot, run)
            )

        experiments = [add_quantities(part, index) for index, part in enumerate(result.experiments)]
        return replace(add_quantities(result, self._primary_index), experiments=experiments)

    def _list_trainings(self, training: ext.TrainingResult) -> list[ext.TrainingResult]:
        return training.experiments or [training]

    def _create_snapshot(self, run: PreparedRun) -> Result:
        """The model's present solution."""
        unknowns, fields = collect_unknowns(run.problem.variables, UNFINISHED_TRAINING)
        return replace(
            self._create_template(run),
            solved_end=run.model.get_solved_end(),
            unknowns=unknowns,
            unknown_fields=fields,
            notes=[],
            errors={},
            derived={},
        )

    def _describe_run(self, run: PreparedRun) -> Result:
        """What training does not change."""
        job = self._job
        return Result(
            name=job.definition.name,
            is_entry=job.definition.is_entry,
            is_eigenproblem=False,
            description=job.definition.description,
            command=job.format_command(columns=self._columns),
            params=dict(run.job.params),
            preset=job.preset,
            settings=run.settings.get_active_values(),
            architecture=run.settings.architecture,
            layout=run.layout,
            region=describe_scored_region(run.problem),
            observations=describe_observations([(run.measurements, run.problem)]),
            table=self._report,
            status=Status.CONVERGED,
            message="",
            notes=[],
            error_estimate=None,
            seconds=0.0,
            unknowns={},
            errors={},
            derived={},
            geometry_records=record_geometry(run.problem.geometry),
            history=[],
            model=run.model,
            problem=run.problem.select_mode(self._mode_index),
            experiment_params=self._columns,
        )

    def _explain_missing_stderr(self, training: ext.TrainingResult) -> list[str]:
        run, bounds = self._runs[0], training.fit.active_bounds if training.fit else {}
        notes = [
            f"The unknown {name} ends on its {side} bound, so it has no standard error, and any "
            "others take it as fixed."
            for name, side in bounds.items()
        ]
        has_observations = any(isinstance(c, ext.Observations) for c in run.model.data.bcs)
        has_free_variables = not run.problem.variables.keys() <= bounds.keys()
        if training.covariance is not None or not (has_observations and has_free_variables):
            return notes
        if training.status != Status.CONVERGED:
            return [*notes, "There are no standard errors, as the run did not converge."]
        advice = "give more observations, or their standard deviations"
        return [*notes, f"There are no standard errors: {advice}."]


def _add_training(result: Result, training: ext.TrainingResult) -> Result:
    return replace(
        result,
        is_eigenproblem=training.is_eigenproblem,
        status=training.status,
        message=training.message,
        notes=list(training.notes),
        error_estimate=training.error_estimate,
        interfaces=training.interfaces,
        history=training.history,
        errors={},
        derived={},
    )


def _select_correlations(unknown: UnknownEstimate, names: Mapping[str, Any]) -> UnknownEstimate:
    correlations = {k: v for k, v in unknown.correlations.items() if k in names}
    return replace(unknown, correlations=correlations)
