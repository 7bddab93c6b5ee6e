import json
import os
import shutil
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripted import Script, make_rows, run, run_apo
from typer.testing import CliRunner

import featopt
from featopt.cli import app
from featopt.errors import FeatoptError, InputError
from featopt.features.statistics import TEXT_STATISTICS
from featopt.tables.table import read_table
from featopt.tables.writing import write_table

FIXTURES = Path(__file__).parents[1] / "fixtures"
TEXTS = [*make_rows(23, seed=1)[0], "", "Two\nlines, a refund."]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    for module in ("chunks", "records"):
        monkeypatch.setattr(f"featopt.tables.{module}.MAX_ROWS", 10)
    monkeypatch.setenv("FEATOPT_CACHE_DIR", "none")


def written(path, texts=TEXTS):
    write_table(lambda: [pd.DataFrame({"id": range(len(texts)), "text": texts})], path)
    return path


@pytest.fixture
def counting():
    """A result that needs no model."""
    first = run()
    return first.refit(drop=first.features, add=TEXT_STATISTICS[:3])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"])
def test_a_file_in_chunks_gives_the_values_of_the_whole_in_order(tmp_path, counting, suffix):
    source, out = written(tmp_path / f"in{suffix}"), tmp_path / f"out{suffix}"
    assert counting.transform_file(source, out) == len(TEXTS)
    reading = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}
    reading |= {".tsv": pd.read_table, ".jsonl": lambda path: pd.read_json(path, lines=True)}
    pd.testing.assert_frame_equal(
        reading[suffix](out), counting.transform(TEXTS), check_dtype=False
    )
    assert set(tmp_path.iterdir()) == {source, out}


def test_a_stopped_file_goes_on_from_its_last_whole_chunk(tmp_path):
    def stop_in_the_third_chunk(request):
        if "1-21:" in request.messages[-1].text:
            raise KeyboardInterrupt
        return Script().extractor(request)

    result, source, out = (
        run_apo(script := Script()),
        written(tmp_path / "in.csv"),
        tmp_path / "o.csv",
    )
    script.extractor = stop_in_the_third_chunk
    with pytest.raises(KeyboardInterrupt):
        result.transform_file(source, out)
    assert not out.exists()
    del script.extractor, script.requests[:]
    result.transform_file(source, out)
    assert len(script.requests) == 4
    assert pd.read_csv(out).equals(result.transform(TEXTS))


def test_stored_parts_serve_only_their_own_texts_and_result(tmp_path):
    result, out = featopt.load(FIXTURES / "run-v3"), tmp_path / "out.csv"
    shutil.copytree(FIXTURES / "parts-v1", parts := tmp_path / "out.csv.featopt-parts")
    with pytest.raises(FeatoptError):  # it has no reader here, and these need one
        result.transform_file(written(tmp_path / "in.csv", ["Other."]), out)
    with pytest.raises(FeatoptError):
        result.refit(drop=result.features[-1]).transform_file(written(tmp_path / "in.csv"), out)
    result.transform_file(tmp_path / "in.csv", out)
    assert pd.read_csv(out).says_refund.iloc[-1] == 1
    assert not parts.exists()


def test_a_fault_on_the_last_line_costs_no_read(tmp_path):
    result, source = run(script := Script()), written(tmp_path / "in.csv")
    source.write_text(source.read_text() + "1,a,b\n")
    script.requests.clear()
    with pytest.raises(InputError, match="3 cells"):
        result.transform_file(source, tmp_path / "out.csv")
    assert not script.requests


def test_columns_that_start_late_or_change_type_survive(tmp_path, counting):
    rows = [{"text": text, "id": row} for row, text in enumerate(TEXTS)]
    rows[-1] |= {"id": "last", "note": 5}
    (source := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    counting.save(run_dir := tmp_path / "run")
    for out in (tmp_path / "out.parquet", tmp_path / "out.csv"):
        command = ["predict", str(run_dir), str(source), "--out", str(out)]
        CliRunner().invoke(app, command, catch_exceptions=False)
        _, (ids, notes, predictions) = read_table(out, ["id", "note", "prediction"])
        assert ids.tolist() == [*map(str, range(24)), "last"]
        assert notes.tolist() == [""] * 24 + ["5"]
        assert predictions.tolist() == counting.predict(TEXTS).fillna("").tolist()


def test_memory_does_not_grow_with_the_file(tmp_path, counting):
    peaks = []
    for count in (20, 60, 300):  # the first run imports
        source = written(tmp_path / "in.csv", [f"{row} {'long ' * 2000}" for row in range(count)])
        tracemalloc.start()
        counting.transform_file(source, tmp_path / "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_resuming_tries_the_failed_reads_again_and_no_others(tmp_path):
    def failing(request):
        if "1-21:" in (text := request.messages[-1].text):
            raise KeyboardInterrupt
        return "no JSON" if "1-13:" in text else Script().extractor(request)

    result, source, out = (
        run_apo(script := Script()),
        written(tmp_path / "in.csv"),
        tmp_path / "o.csv",
    )
    script.extractor = failing
    with pytest.raises(KeyboardInterrupt), pytest.warns(UserWarning, match="could not be read"):
        result.transform_file(source, out)
    del script.extractor, script.requests[:]
    result.transform_file(source, out)
    assert len(script.requests) == 5
    assert pd.read_csv(out).equals(result.transform(TEXTS))


def test_a_pipe_goes_in_and_a_private_compressed_file_comes_out(tmp_path, counting):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=written, args=[pipe], daemon=True).start()
    (out := tmp_path / "out.csv.gz").touch(0o600)
    counting.transform_file(pipe, out)
    pd.testing.assert_frame_equal(pd.read_csv(out), counting.transform(TEXTS))
    assert out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_the_columns_beside_a_prediction_keep_their_content(tmp_path, suffix):
    row = {"id": 2**60 + 1, "vector": np.arange(1500), "small": 1.2345678912345e-12}
    write_table(lambda: [pd.DataFrame([row, row])], out := tmp_path / f"out{suffix}")
    table, (ids, small) = read_table(out, ["id", "small"])
    assert (int(ids.iloc[0]), float(small.iloc[0])) == (row["id"], row["small"])
    assert "749, 750" in str(table.vector.iloc[0])


def test_half_an_emoji_can_be_written_out(tmp_path):
    (source := tmp_path / "in.jsonl").write_text('{"text": "refund \\ud83d"}')
    write_table(lambda: [read_table(source, ["text"])[0]], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").text.tolist() == ["refund ?"]
