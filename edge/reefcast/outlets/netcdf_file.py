"""NetCDF by the CF conventions, as the time series of one station, which is what ERDDAP takes."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from reefcast.core.arrays import Array
from reefcast.core.flags import FAIL, MISSING, NOT_EVALUATED, PASS, SUSPECT
from reefcast.core.times import iso
from reefcast.outlets.cf import Attributes, attributes_of
from reefcast.outlets.series import Series, Site

TIME: Attributes = {
    "units": "seconds since 1970-01-01T00:00:00Z",
    "calendar": "standard",
    "units_metadata": "leap_seconds: none",
}
_QARTOD: Attributes = {
    "standard_name": "aggregate_quality_flag",
    "flag_values": np.array([PASS, NOT_EVALUATED, SUSPECT, FAIL, MISSING], np.int8),
    "flag_meanings": "pass not_evaluated suspect fail missing",
    "references": "IOOS QARTOD, https://ioos.noaa.gov/project/qartod/",
}
_FILL = -9999.0  # the readers of ERDDAP's files expect a number


class NetcdfFile:
    def __init__(self, dataset: netCDF4.Dataset, site: Site) -> None:
        self.dataset = dataset
        self.coordinates = ["station"]
        self.add_texts("station", [], np.array(site.name), {"long_name": "station"})
        if site.position:
            axes = ("latitude", "degrees_north", "Y"), ("longitude", "degrees_east", "X")
            for (name, units, axis), degrees in zip(axes, site.position):
                attributes: Attributes = {"standard_name": name, "long_name": name, "units": units, "axis": axis}
                self.add(name, "f8", [], attributes)[...] = degrees
                self.coordinates.append(name)

    def add(self, name: str, kind: str, dimensions: list[str], attributes: Attributes, **options: Any) -> Any:
        variable = self.dataset.createVariable(name, kind, dimensions, **options)
        variable.setncatts(attributes)
        return variable

    def add_data(self, name: str, kind: str, dimensions: list[str], attributes: Attributes, **options: Any) -> Any:
        attributes = attributes | {"coordinates": " ".join(self.coordinates)}
        fill = _FILL if kind.startswith("f") else None
        return self.add(name, kind, dimensions, attributes, fill_value=fill, compression="zlib", complevel=1, **options)

    def add_texts(self, name: str, dimensions: list[str], texts: Array, attributes: Attributes) -> None:
        encoded = np.strings.encode(texts.astype(str), "utf-8")
        length = self.dataset.createDimension(f"{name}_length", encoded.itemsize)
        characters = np.frombuffer(encoded.tobytes(), "S1").reshape(*texts.shape, -1)
        variable = self.add(name, "S1", [*dimensions, length.name], attributes)
        variable[...] = characters
        variable.setncattr("_Encoding", "utf-8")

    def free_name(self, header: str) -> str:
        """CF takes letters, digits and underscores, and tells no case apart."""
        name = re.sub(r"[^A-Za-z0-9]+", "_", header.partition(" (")[0]).strip("_")[:60]
        name += "_extra" if header.endswith("extra)") else ""
        name = name if name[:1].isalpha() else f"channel_{name}"
        while name.lower() in {"latitude", "longitude", *map(str.lower, self.dataset.variables)}:
            name += "_2"
        return name


@contextmanager
def creating(path: Path, site: Site, title: str) -> Iterator[NetcdfFile]:
    with netCDF4.Dataset(path, "w", format="NETCDF4_CLASSIC") as dataset:
        source = f"reefcast {version('reefcast')}"
        history = f"{iso(time.time())}: written by {source}"
        dataset.setncatts({"Conventions": "CF-1.11", "title": title, "source": source, "history": history})
        yield NetcdfFile(dataset, site)


def write_series(path: Path, series: Series, site: Site) -> None:
    with creating(path, site, f"Readings at {site.name}") as file:
        period = {"time_coverage_start": iso(series.times_s[0]), "time_coverage_end": iso(series.times_s[-1])}
        file.dataset.setncatts(
            period | {"summary": f"{', '.join(each.header for each in series.columns)} at {site.name}"}
        )
        if site.position:  # without which it is no station
            kinds = {"featureType": "timeSeries", "cdm_data_type": "TimeSeries"}
            file.dataset.setncatts(kinds | {"cdm_timeseries_variables": ", ".join(file.coordinates)})
            file.dataset["station"].setncattr("cf_role", "timeseries_id")
        file.dataset.createDimension("time", len(series.times_s))
        time_attributes = TIME | {"standard_name": "time", "long_name": "time", "axis": "T"}
        file.add("time", "f8", ["time"], time_attributes)[:] = series.times_s
        for header, values, flags in series.columns:
            name = file.free_name(header)
            if values.dtype == object:
                file.add_texts(name, ["time"], values, {"long_name": header, "coordinates": " ".join(file.coordinates)})
                continue
            variable = file.add_data(name, "f8", ["time"], attributes_of(header))
            variable[:] = np.ma.masked_invalid(values)
            if flags is not None:
                flags_name = file.free_name(f"{name}_qc_agg")
                variable.setncattr("ancillary_variables", flags_name)
                file.add_data(flags_name, "i1", ["time"], _QARTOD | {"long_name": f"QARTOD flag of {name}"})[:] = flags
