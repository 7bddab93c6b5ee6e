"""`featopt bench`. Each command imports what it needs, so that `--help` is instant."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from featopt.errors import FeatoptError, InputError


class _GridByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_grid = args and args[0] not in (*self.commands, "--help")
        return super().parse_args(ctx, ["grid", *args] if is_grid else args)


app = typer.Typer(
    cls=_GridByDefault,
    help="Compare models, methods and settings.",
    epilog="Examples:\n\nfeatopt bench causes --lm vllm:Qwen/Qwen3-4B --out results/\n\n"
    "featopt bench grid.toml --out results/",
    no_args_is_help=True,
)

Out = Annotated[Path, typer.Option(help="The folder for the results. The same command resumes it.")]
Data = Annotated[Path | None, typer.Option(help="The folder of data sets. Default: in the cache.")]
Sets = Annotated[list[str] | None, typer.Option("--set", help="Only this data set. Repeatable.")]
Seeds = Annotated[int, typer.Option(help="How many seeds each search runs with.", min=1)]
Effort = Annotated[str, typer.Option(help="quick, standard or thorough.")]
Settings = Annotated[
    list[str] | None, typer.Option("--setting", help="NAME=VALUE, for the method. Repeatable.")
]
TrainRows = Annotated[int, typer.Option(help="The most training rows of a set.", min=40)]
TestRows = Annotated[int | None, typer.Option(help="The most rows to score. Default: all.", min=10)]
Shuffle = Annotated[
    bool, typer.Option("--shuffle", help="Shuffle the labels, so that every list should be empty.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(help="Run the cells that match MODEL/DATA/METHOD/SEED. Repeatable."),
]
Embedder = Annotated[
    str | None, typer.Option(help="The sentence encoder, or none.", envvar="FEATOPT_EMBEDDER")
]


@app.command()
def causes(
    out: Out,
    lm: Annotated[
        list[str] | None, typer.Option(help="A model as for `fit`, or NAME=MODEL. Repeatable.")
    ] = None,
    role: Annotated[
        list[str] | None, typer.Option(help="Only proposer, reader or both. Repeatable.")
    ] = None,
    reader: Annotated[
        str, typer.Option(help="The reader that every proposer gets.")
    ] = "entailment",
    vllm_flags: Annotated[str | None, typer.Option(help="For each vllm:MODEL, in quotes.")] = None,
    sets: Sets = None,
    seeds: Seeds = 1,
    effort: Effort = "quick",
    method: Annotated[str, typer.Option(help="pooled, apo or autoqual.")] = "pooled",
    settings: Settings = None,
    train_rows: TrainRows = 1000,
    test_rows: TestRows = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="Score on the end of train.csv, and not on test.csv.")
    ] = False,
    shuffle: Shuffle = False,
    cache: Annotated[
        bool, typer.Option("--cache", help="Use the cache. Seconds and tokens then read too low.")
    ] = False,
    data: Data = None,
    only: Only = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the cells and their cost.")
    ] = False,
) -> None:
    """Rank models by the known causes that they find in twelve public data sets."""
    from featopt.bench.causes.forecast import cost_lines
    from featopt.bench.causes.leaderboard import write_leaderboard
    from featopt.bench.causes.plan import ROLES, named_models, plan
    from featopt.bench.runner import Bench

    if reader.startswith("vllm:"):
        raise InputError("--reader would start a second vLLM. Name a running server.")
    grid = plan(
        named_models(lm or [], vllm_flags),
        sets or [],
        data,
        roles=[each.lower() for each in role or ROLES],
        reader=reader,
        method=method,
        settings=_parsed(settings),
        seeds=list(range(seeds)),
        effort=effort.lower(),
        train_rows=train_rows,
        test_rows=test_rows,
        tune=tune,
        shuffle=shuffle,
        cache=cache,
    )
    _begin(grid, data, out)
    if dry_run:
        print(*cost_lines(grid, data, out, only or []), sep="\n")
        return
    job = Bench(grid, out, data, only or [], lambda: write_leaderboard(out))
    print(*job.notes, f"Cells to run: {len(job.waiting)} of {len(job.runs)}.", sep="\n", flush=True)
    _end(out, len(job.run()))


@app.command()
def logic(
    out: Out,
    sets: Sets = None,
    seeds: Seeds = 3,
    proposer_noise: Annotated[
        float, typer.Option(help="Its chance of overlooking an attribute.", min=0, max=1)
    ] = 0.25,
    reader_noise: Annotated[
        float, typer.Option(help="The share of an attribute's texts that it misses.", min=0, max=1)
    ] = 0.2,
    effort: Effort = "quick",
    settings: Settings = None,
    train_rows: TrainRows = 1000,
    shuffle: Shuffle = False,
    embedder: Embedder = None,
    data: Data = None,
    jobs: Annotated[int | None, typer.Option(help="Processes. Default: one a core.", min=1)] = None,
) -> None:
    """Test the search in minutes, with people's labels as its proposer and its reader."""
    from featopt.bench.causes.logic_tier import run_logic_tier
    from featopt.bench.causes.plan import plan
    from featopt.bench.grid import ModelEntry

    grid = plan(
        {"oracle": ModelEntry()},
        sets or [],
        data,
        reader="oracle",
        settings=_parsed(settings),
        options={"noise": [proposer_noise, reader_noise], "embedder": embedder},
        seeds=list(range(seeds)),
        effort=effort.lower(),
        train_rows=train_rows,
        shuffle=shuffle,
        tune=True,
        tier="logic",
    )
    _begin(grid, data, out)
    _end(out, run_logic_tier(grid, data, out, jobs or -1))


@app.command(name="reader")
def reader_tier(
    stored: Annotated[Path, typer.Argument(help="The results of `causes --tune`.")],
    out: Annotated[Path, typer.Option(help="A new folder for the results.")],
    rule: Annotated[
        str | None,
        typer.Option(help="FILE:FUNCTION, from scores to values. Default: today's cuts."),
    ] = None,
    embedder: Embedder = None,
    data: Data = None,
) -> None:
    """Test a rule for cuts or surrogates in seconds, on a reader's stored scores."""
    from featopt.bench.causes.leaderboard import check_output
    from featopt.bench.causes.reader_tier import run_reader_tier

    check_output(out)
    run_reader_tier(stored, data, out, rule, embedder)
    _end(out, 0)


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help="The results of `causes`, `logic` or `reader`.")],
    after: Annotated[Path, typer.Argument(help="Those of another setting or commit.")],
) -> None:
    """Print the differences between two runs, paired by set, with their intervals."""
    from featopt.bench.causes.compare import compare as compare_runs

    print(compare_runs(before, after))


@app.command()
def tables(
    results: Annotated[Path, typer.Argument(help="The results of `causes`, `logic` or `reader`.")],
    pages: Annotated[list[Path] | None, typer.Argument(help="Markdown files to fill in.")] = None,
) -> None:
    """Write the tables of stored cells into the marked blocks of pages, or as a leaderboard."""
    from featopt.bench.causes.figures import read_results
    from featopt.bench.causes.leaderboard import check_output
    from featopt.bench.causes.pages import filled
    from featopt.bench.record import write_whole

    if not pages:
        check_output(results)
        _end(results, 0)
        return
    stored = read_results(results)
    for page, text in {page: filled(page, stored) for page in pages}.items():
        write_whole(page, text.encode())
        print(f"Wrote {page}", file=sys.stderr)


@app.command(name="data")
def build_data(data: Data = None, sets: Sets = None) -> None:
    """Only download and build the public data sets, as for a machine with no network."""
    from featopt.bench.sets.catalogue import catalogue
    from featopt.bench.sets.folder import about_set, credit_of, data_folder, ensure_built

    folder = data_folder(data)
    for name, about in {x: about_set(x, folder) for x in sets or catalogue()}.items():
        print(credit_of(name, about), flush=True)
        ensure_built(name, folder)
    print(f"The sets are in {folder}", file=sys.stderr)


@app.command()
def grid(
    file: Annotated[Path, typer.Argument(help="A TOML file of models, data sets and methods.")],
    out: Out,
    data: Annotated[
        Path | None, typer.Option(help="Where its files are. Default: beside the grid.")
    ] = None,
    only: Only = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check the grid, and list the cells to run.")
    ] = False,
    replay: Annotated[
        Path | None,
        typer.Option(help="Use the scores stored in these earlier results, and no model."),
    ] = None,
) -> None:
    """Run every cell of a grid file, and write tables and plots. `grid` may be left out."""
    from featopt.bench.replay import replay as replay_grid
    from featopt.bench.runner import Bench

    if replay:
        if only or dry_run:
            raise InputError("--replay takes the whole grid. Leave out --only and --dry-run.")
        print(f"Cells replayed: {replay_grid(file, replay, out, data)}.")
        _say_written(out / "results.md", 0)
        return
    job = Bench(file, out, data, only or [])
    print(*job.notes, f"Cells to run: {len(job.waiting)} of {len(job.runs)}.", sep="\n")
    if dry_run:
        print(*(each.cell.name for each in job.waiting), sep="\n")
        return
    _say_written(out / "results.md", len(job.run()))


def _parsed(settings: list[str] | None) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for name, has_value, value in (each.partition("=") for each in settings or ()):
        if not has_value:
            raise InputError("--setting takes NAME=VALUE, such as --setting rounds=2.")
        parsed[name] = value
        with suppress(ValueError):
            parsed[name] = json.loads(value)
    return parsed


def _begin(planned: Any, data: Path | None, out: Path) -> None:
    from featopt.bench.causes.leaderboard import check_output
    from featopt.bench.sets.folder import about_set, credit_of, data_folder

    check_output(out)
    planned.check_folder(out)
    for name in planned.data:
        print(credit_of(name, about_set(name, data_folder(data))), flush=True)


def _end(out: Path, n_failed: int) -> None:
    from featopt.bench.causes.leaderboard import MARKDOWN, write_leaderboard
    from featopt.bench.causes.tables import leaderboard, losses

    results = write_leaderboard(out)
    print(leaderboard(results), losses(results), sep="\n\n")
    _say_written(out / MARKDOWN, n_failed)


def _say_written(summary: Path, n_failed: int) -> None:
    print(f"Wrote {summary}", file=sys.stderr)
    if n_failed:
        raise FeatoptError(f"Cells that failed: {n_failed}. The same command tries them again.")
