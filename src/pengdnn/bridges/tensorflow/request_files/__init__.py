"""The formats that requests come in. Each reader expands only what a signature asks for."""

from pathlib import Path

from pengdnn.bridges.tensorflow.request_files import npz, records, rest
from pengdnn.bridges.tensorflow.request_files.fitting import Part
from pengdnn.errors import PengDNNError


def read_file(path: Path) -> list[Part]:
    match suffix := Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".npz":
            return npz.read_npz(path)
        case ".json":
            return rest.read_json(path)
        case ".jsonl" | ".ndjson":
            return rest.read_json_lines(path)
        case ".csv" | ".tsv" | ".parquet":
            try:  # Only now, since a server that imports the op has no use for Arrow.
                from pengdnn.bridges.tensorflow.request_files import csv_files, parquet_files
            except ImportError as error:
                raise PengDNNError(f"tables need `pip install pyarrow` ({error})") from error
            return (parquet_files.read_parquet if suffix == ".parquet" else csv_files.read_csv)(
                path
            )
    return records.read_records(path)
