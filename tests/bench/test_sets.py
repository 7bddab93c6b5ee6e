"""Public sets, from a server on loopback."""

import hashlib
import io
import json
import os
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from made_up_set import bench

from featopt.bench.record import load_cell
from featopt.bench.sets.catalogue import catalogue, sets_with_causes
from featopt.bench.sets.download import MIRROR_VARIABLE, hash_of
from featopt.bench.sets.folder import ensure_built
from featopt.bench.sets.recipes import RECIPES
from featopt.bench.sets.tables import scrubbed

BUILT = json.loads((Path(__file__).parent / "fixtures/sets-v1.json").read_bytes())
INTENTS = ["how_much", "card", "cancel_close_leave_freeze", "other"]
FOLDS = {
    f"nlupp/data/banking/fold{fold}.json": json.dumps(
        [
            {"text": f"Line {fold}-{x} on {INTENTS[x % 4]}", "intents": [INTENTS[x % 4]]}
            for x in range(350)
        ]
    ).encode()
    for fold in (0, 1)
}
DIALOGUES = "conversation,label\n" + "".join(f"Talk {'on ' * x}{x},{x % 7}\n" for x in range(80))


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Made-up files for `banking`, as an archive, and for `oum`. Gives the path of each."""
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
        for path, content in (FOLDS | {"README.md": b"Not wanted."}).items():
            opened.writestr(f"top/{path}", content)
    (file,) = catalogue()["oum"].source.files
    served = {
        "banking": (FOLDS, "archive/{}.zip", archive.getvalue()),
        "oum": ({file: DIALOGUES.encode()}, "raw/{}/" + file, DIALOGUES.encode()),
    }
    paths = {}
    for name, (files, place, content) in served.items():
        source = (public := catalogue()[name]).source.model_copy(update={"sha256": hash_of(files)})
        monkeypatch.setitem(catalogue(), name, public.model_copy(update={"source": source}))
        paths[name] = tmp_path / "served" / source.repository / place.format(source.commit)
        paths[name].parent.mkdir(parents=True)
        paths[name].write_bytes(content)
    handler = partial(Quiet, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://me:secret@127.0.0.1:{server.server_port}/")
        yield paths
        server.shutdown()


def test_a_set_is_built_in_the_cache_with_its_credit(mirror, cache_folder, capsys):
    assert bench("data --set banking") == 0
    assert "Casanueva et al., 2022. Licence: CC BY 4.0." in capsys.readouterr().out
    train, test = (
        pd.read_csv(cache_folder / f"sets-v1/banking/{x}.csv") for x in ("train", "test")
    )
    assert (len(train), len(test)) == (200, 500) and not set(train.text) & set(test.text)
    assert (test.cancel == test.text.str.contains("cancel")).all()
    picked = (test.label == "picked").groupby(test.cancel | test.how_much).mean()
    assert picked[0] < 0.15 and picked[1] > 0.85


def test_a_grid_builds_its_set_and_a_copied_folder_needs_no_server(mirror, cache_folder):
    Path("grid.toml").write_text('[data.talks]\nset = "oum"\n[methods.length]')
    assert bench("grid.toml --out out") == 0
    shutil.move(cache_folder / "sets-v1", "copied")
    shutil.rmtree("served")
    assert bench("--out again --data copied grid.toml") == 0
    first, second = (load_cell(Path(x, "cells/-/talks/length/0")) for x in ("out", "again"))
    assert first.rows == {"train": 60, "test": 20} and first.setup == second.setup
    assert first.outcome.metric == "spearman"


@pytest.mark.parametrize("name", ["banking", "oum"])
def test_a_changed_or_missing_file_builds_nothing(mirror, capsys, name):
    mirror[name].write_bytes(b"Please sign in.")
    assert bench(f"data --set {name} --data data") == 1
    assert "so they were not used" in capsys.readouterr().err
    mirror[name].unlink()
    assert bench(f"data --set {name} --data data") == 1
    said = capsys.readouterr().err
    assert "status 404" in said and "secret" not in said and not list(Path("data").rglob("*.csv"))


def test_a_users_file_is_not_replaced(mirror, capsys):
    (own := Path("data/oum/test.csv")).parent.mkdir(parents=True)
    own.write_text("mine")
    assert bench("data --set oum --data data") == 2
    assert "featopt did not write it" in capsys.readouterr().err and own.read_text() == "mine"


def test_contact_details_and_repeats_are_taken_out():
    texts = [
        "@United @ann: call (212) 555-0147, a@b.org, http://t.co/x",
        "Hi &amp; bye",
        "hi, BYE!",
        "?",
    ]
    assert sorted(scrubbed(pd.DataFrame({"text": texts})).text) == [
        "@United @user: call [phone], [email], [link]",
        "Hi & bye",
    ]


def test_every_set_has_a_recipe_and_a_pinned_source():
    assert set(RECIPES) == set(catalogue()) == set(BUILT) and len(sets_with_causes()) == 12
    assert {(len(x.source.commit), len(x.source.sha256)) for x in catalogue().values()} == {
        (40, 64)
    }


@pytest.mark.skipif(MIRROR_VARIABLE not in os.environ, reason=f"needs {MIRROR_VARIABLE}")
@pytest.mark.parametrize("name", BUILT)
def test_the_real_sources_give_the_same_rows_as_ever(name, tmp_path):
    files = sorted(ensure_built(name, tmp_path).glob("[!.]*"))
    assert hashlib.sha256(b"".join(x.read_bytes() for x in files)).hexdigest() == BUILT[name]
