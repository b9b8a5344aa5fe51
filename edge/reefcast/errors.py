"""Errors that are somebody's to mend, as opposed to bugs."""


class UserError(Exception):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


class InstrumentError(Exception):
    """An instrument gave no usable answer. It costs one sample."""


def install_advice(extra: str) -> str:
    return f"In reefcast's folder, run: pip install '.[{extra}]'. If you have a wheel, name it in place of the dot"
