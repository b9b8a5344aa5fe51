"""`reefcast hindcast`."""

from argparse import Namespace

from reefcast import heap
from reefcast_trainer.api.forecasting import score
from reefcast_trainer.commands.console import reading_in, talking


@talking()
def main(arguments: Namespace) -> None:
    heap.keep_freed_memory()
    scores = score(
        arguments.files,
        arguments.model,
        position=arguments.position,
        weather=arguments.weather,
        out=arguments.out,
        alerts=arguments.alerts,
        risks=arguments.risks,
        report=arguments.report,
        **reading_in(arguments),
    )
    print(f"\n{scores}")
