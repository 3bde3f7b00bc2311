"""The scripts of examples/deepxde_scripts.py as written, and by `lagrange_ext.train`.

Usage: python benchmarks/scripts.py [--cap SECONDS] [NAME]..., on an idle machine. Both ways get one
thread. The script as written stops at the cap, with Adam at half of it if L-BFGS follows;
`lagrange_ext.train` gets a quarter of the time that the script took.
"""

import argparse
import contextlib
import io
import sys
import time
from pathlib import Path

import lagrange_ext  # isort: skip  # chooses the backend
import deepxde as dde
import torch

from records import format_table

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from deepxde_scripts import SCRIPTS

LBFGS_EPOCH_LENGTH = 5  # iterations between two checks of the cap


def train_as_written(script, cap):
    model, start_time = script.model, time.perf_counter()
    options = {
        "loss_weights": script.loss_weights,
        "external_trainable_variables": [*script.variables],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        model.compile("adam", lr=1e-3, **options)
        timer = dde.callbacks.Timer(cap / (1 + script.uses_lbfgs) / 60)
        model.train(iterations=script.iterations, callbacks=[timer], display_every=10**9)
        steps = model.train_state.step
        if script.uses_lbfgs:
            dde.optimizers.LBFGS_options.update(
                iter_per_step=LBFGS_EPOCH_LENGTH, fun_per_step=2 * LBFGS_EPOCH_LENGTH
            )
            model.compile("L-BFGS", **options)
            model.train(
                callbacks=[dde.callbacks.Timer((cap + start_time - time.perf_counter()) / 60)]
            )
    return "" if steps == script.iterations else f", after {steps:,} of {script.iterations:,} steps"


def train_with_extension(script, time_limit):
    return f", `{lagrange_ext.train(script.model, script.variables, time_limit=time_limit).status}`"


def measure_training(create_script, train, seconds):
    with lagrange_ext.use_seed(0), lagrange_ext.use_thread_pool():
        script, start_time = create_script(), time.perf_counter()
        remark = train(script, seconds)
        seconds = time.perf_counter() - start_time
        return f"{script.measure_error():.1e} in {seconds:.0f} s{remark}", seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--cap", type=float, default=100)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(format_table(["script", "as written", "by `lagrange_ext.train`"], []), end="")
    for create_script in SCRIPTS:
        if create_script.__name__ in arguments.names or not arguments.names:
            baseline, seconds = measure_training(create_script, train_as_written, arguments.cap)
            ours, _ = measure_training(create_script, train_with_extension, seconds / 4)
            print(f"| `{create_script.__name__}` | {baseline} | {ours} |", flush=True)
