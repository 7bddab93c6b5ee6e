"""Rows as a fit takes them, from Python or from a file, with no model."""

import pandas as pd

from featopt.pipeline.config import Config
from featopt.pipeline.job import checked_rows
from featopt.tables.labelled import Layout

TEXTS = [f"Visit {row} to the clinic." for row in range(60)]


def cycled(cells):
    return (list(cells) * 60)[:60]


def with_holdout(texts, labels, **options):
    return checked_rows(texts, labels, Config(task="Why?", **options), [])[:2]


def checked(texts, labels, **options):
    return with_holdout(texts, labels, **options)[0]


def saved(path, columns=None, texts=("text",), labels=("label",), **options):
    """Writes the `columns` as pandas does. An option that is one of their names takes it."""
    if columns is not None and path.suffix == ".jsonl":
        pd.DataFrame(columns).to_json(path, orient="records", lines=True)
    elif columns is not None:
        table = pd.DataFrame(columns)
        table.to_parquet(path) if path.suffix == ".parquet" else table.to_csv(path, index=False)
    named = {x: options.pop(x) for x in ("time", "sample_weight") if x in options}
    layout = Layout([texts[0]], list(labels), named, options.pop("controls", []), {}, *texts[1:])
    rows, kind = layout.read(path), layout.kind(options.pop("kind", None))
    return checked(rows.pop("texts"), rows.pop("labels"), kind=kind, **rows, **options)
