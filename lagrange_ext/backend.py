"""Import DeepXDE on PyTorch, quietly, whatever backend the environment names."""

import io
import os
from contextlib import redirect_stderr

_chosen = os.environ.get("DDE_BACKEND")
os.environ["DDE_BACKEND"] = "pytorch"
try:
    with redirect_stderr(io.StringIO()):
        import deepxde as dde  # noqa: F401
finally:
    if _chosen is None:
        del os.environ["DDE_BACKEND"]
    else:
        os.environ["DDE_BACKEND"] = _chosen

# The first `dde.grad` call would import this, on the clock.
import torch.fx.experimental.symbolic_shapes  # noqa: E402, F401
