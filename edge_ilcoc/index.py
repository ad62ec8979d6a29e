"""A state as a Parquet file: a row for each class, and the rest as JSON in the file's metadata."""

from __future__ import annotations

import json

import pyarrow as pa
import pyarrow.parquet as pq

from .errors import DamageError, IlcocError
from .state import State

FORMAT = 2
MOST_CLASSES = 20_000
SCHEMA = pa.schema(
    [
        ("name", pa.string()),
        ("photos", pa.int64()),
        ("negatives", pa.int64()),
        ("head", pa.string()),
        ("size", pa.int64()),
        ("lineage", pa.string()),
    ]
)


def encode(state: State) -> bytes:
    if len(state.entries) > MOST_CLASSES:
        raise IlcocError(f"A bank holds at most {MOST_CLASSES:,} classes. Split them between banks.")
    metadata = {"edge_ilcoc.format": str(FORMAT), "edge_ilcoc.state": json.dumps(state.header())}
    table = pa.Table.from_pylist([vars(entry) for entry in state.entries], SCHEMA.with_metadata(metadata))
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="none", write_statistics=False)
    return bytes(sink.getvalue())


def decode(data: bytes, source: object) -> State:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        metadata = file.metadata.metadata
        version = int(metadata[b"edge_ilcoc.format"])
        if version <= FORMAT:
            if file.metadata.num_rows > MOST_CLASSES or not file.schema_arrow.equals(SCHEMA):
                raise ValueError("it is not a list of classes")
            return State.parse(file.read(use_threads=False).to_pylist(), json.loads(metadata[b"edge_ilcoc.state"]))
    except Exception as error:  # Arrow's, JSON's and our own checks'
        raise DamageError(f"{source} is damaged: {str(error).strip().rstrip('.')}.") from error
    raise IlcocError(f"{source} has format {version}, and this release reads up to {FORMAT}. Upgrade edge-ilcoc.")
