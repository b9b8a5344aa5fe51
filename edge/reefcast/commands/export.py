"""`reefcast export`."""

from argparse import Namespace

from reefcast.config import load_config
from reefcast.outlets.export import export
from reefcast.outlets.files import check_table
from reefcast.outlets.series import Site
from reefcast.store import queries, schema


def main(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    check_table(arguments.out, arguments.config, config.state_folder / schema.FILE_NAME)
    with queries.open_read_only(config.state_folder) as database:
        export(arguments.out, queries.readings(database), Site(config.buoy, config.position), arguments.raw)
    print(f"Wrote {arguments.out}")
