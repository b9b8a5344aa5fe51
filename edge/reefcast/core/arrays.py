"""The type of every numeric array. Docstrings give each one's axes in brackets, as in (hour, variable)."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
