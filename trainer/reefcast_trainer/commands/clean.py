"""`reefcast clean`."""

from argparse import Namespace

from reefcast_trainer.api.reading import read
from reefcast_trainer.commands.console import reading_in, talking


@talking()
def main(arguments: Namespace) -> None:
    read(arguments.files, raw=arguments.raw, out=arguments.out, position=arguments.position, **reading_in(arguments))
