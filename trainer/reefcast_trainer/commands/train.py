"""`reefcast train`."""

from argparse import Namespace

from reefcast import heap
from reefcast.forecast.bundle import headline_of
from reefcast_trainer.api.training import train
from reefcast_trainer.commands.console import reading_in, talking


@talking()
def main(arguments: Namespace) -> None:
    heap.keep_freed_memory()
    model = train(
        arguments.files,
        arguments.out,
        position=arguments.position,
        weather=arguments.weather,
        recipe=arguments.recipe,
        seed=arguments.seed,
        **reading_in(arguments),
    )
    manifest = model.manifest
    print("The weight of each part of the model:")
    for name, trained in manifest.variables.items():
        print(f"  {name:<19}{trained.listed_weights()}")
    print(f"\n{headline_of(manifest)}")
