"""Measuring, and the rows of the table."""

import os
import subprocess
import time
from functools import partial
from statistics import median

import pandas as pd
from tables import markdown


def seconds(action, repeats=1):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return median(once() for _ in range(repeats))


def in_turns(*actions, repeats):
    """The median seconds of each. They take turns, so that a busy moment of the machine falls on all alike."""
    rounds = [[seconds(action) for action in actions] for _ in range(repeats)]
    return [median(times) for times in zip(*rounds)]


def per_call_us(*calls_and_inputs):
    """Each call gets another input, as on a buoy, so that no tree's path stays in the cache."""
    passes = [partial(_call_on_each, call, inputs) for call, inputs in calls_and_inputs]
    return [1e6 * took / len(inputs) for took, (_, inputs) in zip(in_turns(*passes, repeats=9), calls_and_inputs)]


def _call_on_each(call, inputs):
    for each in inputs:
        call(each)


def run(*command):
    """Returns the peak memory in MB."""
    child = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return usage.ru_maxrss / 1024


class Table:
    def __init__(self):
        self.rows = []

    def add(self, what, size, unit, ours, rival=None, most=None, most_share=None):
        """The target is `most` in the unit, or `most_share` of the rival's figure."""
        share = float("nan") if rival is None else ours / rival
        target = f"≤ {most:g} {unit}" if most else f"≤ {most_share:g} of rival" if most_share else ""
        met = "" if not target else "yes" if (ours <= most if most else share <= most_share) else "**no**"
        self.rows.append(
            (what, size, unit, float(ours), float("nan") if rival is None else float(rival), share, target, met)
        )
        print(*self.rows[-1], flush=True)

    def markdown(self):
        columns = ["What", "Input", "Unit", "reefcast", "Rival", "Share", "Target", "Met"]
        return markdown(pd.DataFrame(self.rows, columns=columns).sort_values("What", kind="stable").set_index("What"))
