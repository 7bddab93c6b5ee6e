"""How soon the workbench answers a key and a filter, in JupyterLab, with 5,000 rows.

It needs the `dev` extra and Chromium. The texts are made up, and the reader is scripted.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from jupyter_lab import notebook, run_cell

OPEN = """
import numpy as np, featopt, scripted, tickets
random = np.random.default_rng(0)
late = random.random(5000) < 0.3
parts = [tickets.sentences(random, late=late & (x == 3)) for x in range(6)]
texts = [" ".join(x) for x in zip(*parts)]
featopt.optimize(
    texts, late, task="Why?", lm=scripted.Script().lm(), language="en", holdout=None, verbose=False,
    method=featopt.Pooled(fit_rows=5000), features=[scripted.says("late")], n_features=1,
).explore()"""
# Until the frame that shows the change is on its way to the screen.
TIMED = """async ([action, watched]) => {
    const bench = document.querySelector(".workbench");
    const before = bench.querySelector(watched).textContent, start = performance.now();
    if (action === "key") {
        bench.querySelector(".texts").dispatchEvent(new KeyboardEvent("keydown", {key: "n"}));
    } else {
        const view = bench.querySelector("[title=View]");
        view.value = view.value === "all" ? "0" : "all";
        view.dispatchEvent(new Event("change"));
    }
    do {
        await new Promise(requestAnimationFrame);
        if (performance.now() - start > 10000) throw new Error(`${watched} stays "${before}"`);
    } while (bench.querySelector(watched).textContent === before);
    await new Promise(setTimeout);
    return performance.now() - start;
}"""
CASES = {
    "A key, to the next text": ("key", ".current .text"),
    "A key, to the new figures from the kernel": ("key", ".check"),
    "A filter": ("filter", ".place"),
}

with tempfile.TemporaryDirectory() as folder:
    os.environ |= dict.fromkeys(
        ("FEATOPT_EMBEDDER", "FEATOPT_LEAK_JUDGE", "FEATOPT_CACHE_DIR"), "none"
    )
    os.environ["FEATOPT_CONFIG_DIR"] = folder
    with notebook(Path(folder), OPEN) as (page, _):
        run_cell(page, 0)
        page.wait_for_selector(".workbench .current")
        for title, case in CASES.items():
            times = []
            for _ in range(20):
                page.wait_for_timeout(300)
                times.append(page.evaluate(TIMED, case))
            print(f"{title}: median {statistics.median(times):.0f} ms, most {max(times):.0f} ms")
