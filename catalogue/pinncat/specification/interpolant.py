"""`lagrange_ext.Interpolant`, with this package's error for an invalid table."""

from typing import Any

import lagrange_ext as ext
from pinncat.errors import InputError


class Interpolant(ext.Interpolant):
    __doc__ = ext.Interpolant.__doc__

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().__init__(*args, **kwargs)
        except ext.ProblemError as error:
            raise InputError(str(error)) from None
