"""The benchmark's tables, in Markdown. The leaderboard and the manual both take them from here."""

from collections.abc import Callable
from math import isnan, nan
from statistics import fmean, median

from featopt.bench.causes.figures import FIGURES, Entry, Results, Scored
from featopt.bench.losses import STEPS
from featopt.bench.summary import markdown

COSTS = ("seconds", "tokens")

_Columns = dict[str, Callable[[Scored], float]]
_COUNTS: _Columns = {
    "Causes": lambda x: x.recovery.n_causes,
    "Found": lambda x: len(x.recovery.causes),
    "Named": lambda x: len(x.recovery.named),
    "Ceiling": lambda x: len(x.ceiling.recovery.causes) if x.ceiling else nan,
    "Features listed": lambda x: x.recovery.n_features,
    "Unrelated": lambda x: len(x.recovery.unrelated),
}


def count(number: float) -> str:
    """A mean over seeds need not be whole."""
    return f"{number:.1f}".removesuffix(".0")


def method(results: Results) -> str:
    """How the cells were run."""
    cells, shared = [x for entry in results.entries for x in entry.cells], results.shared
    records = [each.record for each in cells]
    commits = sorted({x.versions.get("commit") or x.versions.get("featopt", "") for x in records})
    machines = {
        ", ".join([f"{x.hardware['cores']} cores of {x.hardware['cpu']}", *x.hardware["gpus"]])
        for x in records
    }
    settings = "".join(f", {name} = {value}" for name, value in shared["settings"].items())
    return (
        f"Tier: {shared['tier']}. "
        f"Method: {shared['method']} at effort {shared['effort']}{settings}. "
        f"Reader: {shared['reader']}. Training rows: up to {shared['train_rows']:,} a set"
        f"{', with shuffled labels' * shared['shuffle']}. "
        f"Scored on: {'the end of train.csv' if shared['tune'] else 'test.csv'}. "
        f"Seeds: {', '.join(map(str, sorted({each.seed for each in records})))}. "
        f"Version: {', '.join(commits)}. Machine: {'; '.join(sorted(machines))}."
    )


def leaderboard(results: Results) -> str:
    n_sets = len({name for entry in results.entries for name in entry.by_set})

    def shown(entry: Entry, name: str) -> str:
        if (estimate := entry.estimate(name)) is None:
            return ""
        return estimate.shown(FIGURES[name].form) + " †" * (entry.is_warm and name in COSTS)

    rows = (
        [x.title, f"{len(x.by_set)} of {n_sets}", *(shown(x, name) for name in FIGURES)]
        for x in results.entries
    )
    note = "\n\n† The cache served a part of it, so a cold run costs more."
    table = markdown(["Model", "Sets", *(each.title for each in FIGURES.values())], rows)
    return table + note * any(each.is_warm for each in results.entries)


def losses(results: Results) -> str:
    rows = (
        [x.title, count(x.losses.total()), *(count(x.losses[step]) for step in STEPS)]
        for x in results.entries
    )
    return markdown(["Model", "Causes lost", *(each.capitalize() for each in STEPS.values())], rows)


def _by_set(
    entry: Entry, columns: _Columns, shown: Callable[[float], str] = count
) -> list[list[str]]:
    """A row for each set, and one of totals. What is not known stays empty."""
    means = {
        name: [fmean(map(number, cells)) for number in columns.values()]
        for name, cells in entry.by_set.items()
    }
    means["All"] = list(map(sum, zip(*means.values(), strict=True)))
    return [[name, *("" if isnan(x) else shown(x) for x in row)] for name, row in means.items()]


def _totals(entry: Entry) -> str:
    return markdown(list(_COUNTS), [_by_set(entry, _COUNTS)[-1][1:]])


def _search_sets(entry: Entry) -> str:
    def lost_at(step: str) -> Callable[[Scored], float]:
        return lambda cell: list(cell.losses.values()).count(step)

    columns = _COUNTS | {f"Lost: {step}": lost_at(step) for step in STEPS}
    n_empty = sum(not each.outcome.features for each in entry.cells)
    empty = f"\n\nEmpty lists: {n_empty} of {len(entry.cells)}." * bool(n_empty)
    return markdown(["Set", *columns], _by_set(entry, columns)) + empty


def _reader_sets(entry: Entry) -> str:
    def row(name: str, cells: list[Scored]) -> list[str]:
        agreements = [x.correlation or 0 for cell in cells for x in cell.readings.values()]
        errors = [x for cell in cells for x in cell.share_errors]
        return [
            name,
            str(sum(each.recovery.n_causes for each in cells)),
            str(sum(len(each.recovery.causes) for each in cells)),
            *([f"{fmean(agreements):.2f}", f"{median(errors):.0%}"] if errors else ["", ""]),
        ]

    firsts = {name: cells[:1] for name, cells in entry.by_set.items()}
    firsts["All"] = [first for (first,) in firsts.values()]
    titles = ["Set", "Causes", "Found", "Mean r", "Median error of a share"]
    return markdown(titles, (row(*each) for each in firsts.items()))


def _lost_causes(entry: Entry) -> str:
    rows = []
    for cell in entry.cells:
        for cause, step in cell.losses.items():
            trace, ceiling = cell.outcome.traces[cause], cell.ceiling_of(cause)
            row = [cell.record.data, str(cell.record.seed), cause, step, str(trace.example_sets)]
            row.append("" if ceiling is None else f"{ceiling:.2f}")
            if x := trace.attempt:
                fate = ": ".join(filter(None, [x.fate, x.reason]))
                row += [_as_code(x.statement), f"{x.correlation:.2f}", _as_code(fate)]
            rows.append([*row, "", "", ""][:9])
    titles = ["Set", "Seed", "Cause", "Lost at", "Example sets", "r of the true statement"]
    return markdown([*titles, "Closest statement", "Its r", "Its fate"], rows)


def _as_code(words: str) -> str:
    """A model wrote them, so they must not act as Markdown or HTML."""
    return f"`{' '.join(words.replace('`', ' ').replace('|', ' ').split())}`"


def _cost(entry: Entry) -> str:
    columns: _Columns = {
        "Seconds": lambda x: x.cost.seconds,
        "CPU seconds": lambda x: nan if x.outcome.cpu_seconds is None else x.outcome.cpu_seconds,
        "Reads": lambda x: x.cost.reads,
        "From the cache": lambda x: x.cost.cached_reads,
    }
    return markdown(["Set", *columns], _by_set(entry, columns, "{:,.0f}".format))


def _for_each(table: Callable[[Entry], str], searches: bool) -> Callable[[Results], str]:
    def tables(results: Results) -> str:
        entries = [x for x in results.entries if x.cells[0].is_search == searches]
        titled = (f"**{x.title}**\n\n" * bool(entries[1:]) + table(x) for x in entries)
        return "\n\n".join(titled)

    return tables


TABLES: dict[str, Callable[[Results], str]] = {
    "method": method,
    "totals": _for_each(_totals, searches=True),
    "leaderboard": leaderboard,
    "losses": losses,
    "sets": _for_each(_search_sets, searches=True),
    "readers": _for_each(_reader_sets, searches=False),
    "causes": _for_each(_lost_causes, searches=True),
    "cost": _for_each(_cost, searches=True),
}
