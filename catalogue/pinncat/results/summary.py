"""A result as labelled lines of text."""

import math

from scipy.special import chdtrc

import lagrange_ext as ext
from pinncat.results.data import ResultData, UnknownEstimate
from pinncat.results.html_report import CORRELATION_LABEL
from pinncat.tables.reader import describe_table

MIN_DIGITS, MAX_DIGITS = 3, 15
ASSUMED_ERROR = 1e-8  # sets the digits of a run that has no error estimate
MAX_PRINTED_UNKNOWNS = 10  # in a matrix of correlations

type LabelledLines = list[tuple[str, str]]


def summarize_result(result: ResultData) -> LabelledLines:
    """Return the rows of the table that shows `result`."""
    params = ", ".join(f"{name} = {value}" for name, value in result.params.items())
    lines = [
        ("problem", f"{result.name} ({params})" if params else result.name),
        ("status", f"{result.status} after {result.seconds:.2f} s"),
        ("architecture", describe_architecture(result)),
    ]
    if result.error_estimate is not None:
        tol = result.settings["tol"]
        lines.append(("estimated error", f"{result.error_estimate:.1e} (tol {tol:g})"))
    for name, unknown in result.unknowns.items():
        lines.append((name, _format_unknown(unknown, result.error_estimate)))
    lines += [(name, repr(field)) for name, field in result.unknown_fields.items()]
    lines += _describe_fit(result)
    for number, mode in enumerate(result.modes, 1):
        lines.append((f"mode {number}", _format_mode(mode)))
    for name in result.derived:
        estimate, text = result.derived_error_estimates.get(name), _format_derived(result, name)
        lines.append((name, f"{text} (estimated error {estimate:.0e})" if estimate else text))
    lines += [("interface", str(interface)) for interface in result.interfaces]
    if result.errors:
        errors = ", ".join(f"{name} {error:.1e}" for name, error in result.errors.items())
        lines.append(("against the reference", errors))
    if result.layout.aids:
        lines.append(("aids", ", ".join(result.layout.aids)))
    if result.table:
        lines += describe_table(result.table)
    return lines + list_caveats(result)


def describe_architecture(result: ResultData) -> str:
    """Name the architecture and, for a piecewise polynomial, its cells and degrees."""
    network = result.model.net
    if not isinstance(network, ext.PiecewiseLagrange):
        return result.architecture
    cells = "1 cell" if network.cell_count == 1 else f"{network.cell_count} cells"
    return f"{result.architecture}, {cells} of degree {' × '.join(map(str, network.degrees))}"


def list_caveats(result: ResultData) -> LabelledLines:
    """Return the qualifications that every output of `result` must state."""
    lines = []
    if result.experiment_params:
        lines.append(("solution for", result.experiment_label))
    if result.region:
        lines.append(("scored region", result.region))
    if result.solved_end is not None:
        extent = f"up to {result.format_solved_end()} of {result.layout.upper[-1]:g}"
        lines.append(("solved part", f"{extent}; errors are of this part only"))
    if sample_count := result.settings["samples"]:
        lines.append(("observations", f"trained with {sample_count} samples of the reference"))
    if result.observations:
        lines.append(("measurements", result.observations))
    if result.status != ext.Status.CONVERGED:
        lines.append(("note", result.message))
    return lines + [("note", note) for note in result.notes]


def _describe_fit(result: ResultData) -> LabelledLines:
    """The correlations as a matrix, chi-square, and a line on each experiment."""
    lines, matrix = [], result.correlations
    names = [name for name, unknown in result.unknowns.items() if unknown.correlations]
    if 2 < len(names) <= MAX_PRINTED_UNKNOWNS:
        for name, row in zip(result.unknowns, matrix, strict=True):
            if name in names:
                cells = (f"{value:+.3f}" for value in row if not math.isnan(value))
                lines.append((f"{CORRELATION_LABEL} {name}", "  ".join(cells)))
    if result.chi_square is not None and (freedom := result.degrees_of_freedom) is not None:
        text = f"{result.chi_square:.6g} with {freedom:.6g} degrees of freedom"
        if freedom > 0:
            p_value = chdtrc(freedom, result.chi_square)
            text += f": {result.chi_square / freedom:.3g} each, p = {p_value:.2g}"
        lines.append(("chi-square", text))
    for number, experiment in enumerate(result.experiments, 1):
        count = sum(len(series.values) for series in experiment.series)
        parts = [experiment.experiment_label, f"{count} observation{'s' * (count != 1)}"]
        parts += (
            [] if experiment.chi_square is None else [f"chi-square {experiment.chi_square:.4g}"]
        )
        parts += [f"{name} {_format_derived(experiment, name)}" for name in experiment.derived]
        lines.append((f"experiment {number}", "; ".join(parts)))
    return lines


def _format_derived(result: ResultData, name: str) -> str:
    unknown = UnknownEstimate(result.derived[name], result.derived_stderr.get(name))
    return _format_unknown(
        unknown, result.derived_error_estimates.get(name) or result.error_estimate
    )


def _format_unknown(unknown: UnknownEstimate, error_estimate: float | None) -> str:
    if unknown.bound:
        return f"{unknown.value:.15g}, at its {unknown.bound} bound"
    text = format_value(unknown.value, error_estimate)
    text += "" if unknown.stderr is None else f" ± {unknown.stderr:.2g}"
    if len(unknown.correlations) == 1:  # more make a matrix
        ((name, value),) = unknown.correlations.items()
        text += f", correlation {value:.3f} with {name}"
    return text


def _format_mode(mode: ResultData) -> str:
    values = ", ".join(
        f"{name} = {format_value(unknown.value, mode.error_estimate)}"
        for name, unknown in mode.unknowns.items()
    )
    return f"{values} ({mode.status}, {mode.error_estimate or 1:.0e})"


def format_value(value: float, error_estimate: float | None) -> str:
    """Format to one significant digit more than the relative `error_estimate` supports."""
    error = error_estimate or ASSUMED_ERROR
    digits = 1 + math.ceil(-math.log10(error)) if error < 10.0 ** (1 - MIN_DIGITS) else MIN_DIGITS
    return f"{value:#.{min(digits, MAX_DIGITS)}g}"
