"""`reefcast train`."""

import re
from argparse import Namespace

from reefcast.forecast.bundle import variable_table
from reefcast_trainer.commands.reading import read_cleaned, read_weather_for
from reefcast_trainer.compile.assemble import assemble
from reefcast_trainer.evaluate.report import write_training_report
from reefcast_trainer.fit.training import train_site
from reefcast_trainer.models.recipe import load_recipe


def main(arguments: Namespace) -> None:
    recipe = load_recipe(arguments.recipe)
    record = read_cleaned(arguments)
    weather = read_weather_for(record.hourly, arguments)
    name = re.sub(r"[^\w.-]", "_", arguments.out.stem)
    training = train_site(name, record.hourly, recipe, arguments.position, arguments.seed, weather)
    assemble(
        arguments.out, training.manifest, training.fitted, training.error_scenarios, training.validation, say=print
    )
    report = arguments.out.with_name(f"{arguments.out.stem}.report.html")
    write_training_report(report, training, record.dropped)
    print(f"Wrote {arguments.out} and {report}\n\n{training.manifest.verdict}\n\n{variable_table(training.manifest)}")
