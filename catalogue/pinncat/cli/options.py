"""The arguments and options that several subcommands share, as decorators."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pinncat.errors import InputError
from pinncat.specification.settings import validate_settings


def _parse_assignments(
    ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    assignments = {}
    for text in texts:
        name, equals_sign, value = (part.strip() for part in text.partition("="))
        if not equals_sign or not name:
            raise InputError(f"{option.opts[0]} takes NAME=VALUE, not {text!r}.")
        assignments[name] = value
    return assignments


_ASSIGNMENTS: dict[str, Any] = {
    "multiple": True,
    "metavar": "NAME=VALUE",
    "callback": _parse_assignments,
}
problem = click.argument("problem")
params = click.option("--set", "params", help="A parameter of the problem.", **_ASSIGNMENTS)
over = click.option(
    "--over",
    required=True,
    help="A parameter and its values, such as n=0,0.5,...,4. Several span a grid.",
    metavar="NAME=LIST",
    multiple=True,
    callback=_parse_assignments,
)
settings = click.option("--with", "settings", help="A setting, such as width=16.", **_ASSIGNMENTS)
tol = click.option("--tol", type=float, help="The relative error to reach.  [default: 1e-6]")
seed = click.option("--seed", type=int, help="The seed of the weights and points.  [default: 0]")
modes = click.option("--modes", type=int, metavar="K", help="Find the first K eigenpairs.")
device = click.option(
    "--device", metavar="D", help="The torch device, such as cuda.  [default: cpu]"
)
architecture = click.option(
    "--architecture",
    metavar="NAME",
    help="auto, mlp (a network) or piecewise (polynomials on adaptive cells).  [default: auto]",
)
preset = click.option("--preset", metavar="paper", help="Train as the entry's paper does.")
observations = click.option(
    "--observations", metavar="FILE", help="A table of measurements; BOOK.xlsx:SHEET names a sheet."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
workers = click.option("--workers", type=int, default=1, help="The number of worker processes.")
directory = click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://node:8786."
)
start = click.option(
    "--start",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Begin from this saved run, also at other parameters or a smaller tol.",
)
out = click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The output directory.  [default: one in runs/]",
)


def create_time_limit_option(
    default_seconds: float,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Create the option `--time-limit`. `default_seconds` only appears in its help."""
    help_text = f"Seconds for each run.  [default: {default_seconds:g}]"
    return click.option("--time-limit", type=float, metavar="S", help=help_text)


def merge_settings(settings: dict[str, str], option_values: dict[str, Any]) -> dict[str, Any]:
    """Validate the `--with` settings, and override them by the options that are not None."""
    return validate_settings(settings) | {k: v for k, v in option_values.items() if v is not None}
