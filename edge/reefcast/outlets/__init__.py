"""Writing tables as CSV, Parquet or NetCDF, by the suffix of the file."""
