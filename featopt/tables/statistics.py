"""The files of Stata and SPSS."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from featopt.errors import InputError
from featopt.tables.chunks import MAX_ROWS, Chunks
from featopt.tables.headers import column_named

STATISTICS = {".dta": "Stata", ".sav": "SPSS", ".zsav": "SPSS"}


def statistics_chunks(path: Path, wanted: Sequence[str]) -> Chunks:
    """A wanted column holds its value labels if every value has one, and otherwise its numbers:
    a scale often has words only at its ends."""
    program = STATISTICS[path.suffix.lower()]
    read, only = (pd.read_stata, "columns") if program == "Stata" else (pd.read_spss, "usecols")
    try:
        table = read(path, convert_categoricals=False)
        names = list({column_named(path, table, name).name for name in wanted})
        for name, column in read(path, **{only: names}).items():
            if all(isinstance(cell, str) for cell in column.dropna()):
                table[name] = column.astype(object)
    except ImportError:
        raise InputError("An SPSS file needs featopt's `spss` extra.") from None
    except InputError:
        raise
    except Exception as error:  # neither library has a root for its errors
        raise InputError(f"Cannot read {path} as a file of {program}: {error}") from None
    table.index += 1
    return [table[at : at + MAX_ROWS] for at in range(0, len(table), MAX_ROWS)].__iter__
