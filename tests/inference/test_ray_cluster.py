"""A real Ray cluster of two nodes, on loopback."""

import os
import re
import subprocess
import sys

import pandas as pd
import psutil
import pytest
from processes import running, soon
from scripted import make_rows, run, run_apo

import featopt
from featopt.errors import InputError

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this keeps it to loopback

import ray.data
from ray.cluster_utils import Cluster

TEXTS = make_rows(200, seed=1)[0]


@pytest.fixture
def cluster(monkeypatch, starts):
    monkeypatch.setenv("FEATOPT_CACHE_DIR", "none")
    node = {"num_cpus": 3, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    nodes.add_node(**node, num_gpus=2)
    nodes.connect()
    yield nodes
    ray.shutdown()
    nodes.shutdown()


def own_workers():
    """Only this test's descendants: the machine may run other clusters."""
    return [
        process
        for process in psutil.Process().children(recursive=True)
        if process.is_running() and re.match(r"ray::.*_Worker", " ".join(process.cmdline()))
    ]


def test_a_killed_worker_loses_and_repeats_no_row(cluster, server, tmp_path, monkeypatch):
    monkeypatch.setattr("featopt.inference.ray_cluster._BLOCK_ROWS", 20)
    result = run_apo(lm=server.url, run_dir=tmp_path / "run")
    expected, chat, killed = result.transform(TEXTS), server.chat, []
    rows = pd.DataFrame({"id": range(len(TEXTS)), "text": TEXTS})

    def killing(body):
        if "1-90:" in str(body) and not killed:
            killed.extend(own_workers())
            for worker in killed:
                worker.kill()
        return chat(body)

    server.chat = killing
    two = {"compute": ray.data.ActorPoolStrategy(size=2), "num_cpus": 2}  # so one a node
    read = result.transform(ray.data.from_pandas(rows), ray_options=two).to_pandas()
    assert len(killed) == 2
    in_order = read.sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(in_order, rows.join(expected), check_dtype=False)

    rows.to_csv(tmp_path / "in.csv", index=False)
    command = ["transform", "run", "in.csv", "--out", "out.csv", "--ray", cluster.address]
    subprocess.run([sys.executable, "-m", "featopt", *command], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "out.csv").equals(expected)

    with pytest.raises(InputError, match="no column 'body'"):
        result.transform(ray.data.from_pandas(rows), text="body")
    with pytest.raises(InputError, match="cannot be sent"):
        run_apo().transform(ray.data.from_pandas(rows))


def test_workers_start_vllm_with_the_flags_that_the_user_gave(cluster, starts, tmp_path):
    server = featopt.VLLM("model", max_model_len=4096, tensor_parallel_size=2)
    with run(lm=server, run_dir=tmp_path / "run") as result:
        expected = result.transform(TEXTS[:9])
    rows = pd.DataFrame({"text": TEXTS[:9]})
    read = result.transform(ray.data.from_pandas(rows)).to_pandas()
    pd.testing.assert_frame_equal(read, rows.join(expected), check_dtype=False)
    assert " ".join(starts()[1]["flags"]).endswith("--max-model-len 4096 --tensor-parallel-size 2")
    assert starts()[1]["gpus"] in ("0,1", "1,0")

    rows.to_csv(tmp_path / "in.csv", index=False)
    for at, flags in enumerate([["--vllm-flags", "--max-model-len 512"], []]):
        command = ["transform", "run", "in.csv", "--out", f"{at}.csv", "--ray", cluster.address]
        subprocess.run(
            [sys.executable, "-m", "featopt", *command, *flags], cwd=tmp_path, check=True
        )
    windows = [x["flags"][x["flags"].index("--max-model-len") + 1] for x in starts()]
    assert windows[2:] == ["512", "-1"]  # a stored result's own flags are not run
    assert soon(lambda: not any(map(running, starts()[2:])))  # they end with their jobs
