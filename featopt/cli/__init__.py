"""The `featopt` command. Each command imports what it needs, so that `--help` is instant."""

import io
import sys
import warnings

import typer

from featopt.bench.command import app as bench
from featopt.cli import apply, fit, results, unlabelled, upkeep
from featopt.cli.shared import examples
from featopt.errors import FeatoptError, InputError
from featopt.runtime.terminal import printable

app = typer.Typer(
    help="Discover interpretable features in labelled text.",
    epilog=examples(
        'featopt fit reviews.csv --task "Was it returned?" --out run/',
        "featopt report run/",
        "featopt predict run/ new.csv --out predictions.csv",
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which hold the user's text
)
for each in (fit, results, apply, unlabelled, upkeep):
    app.add_typer(each.commands)
app.add_typer(bench, name="bench")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a definition may hold any character
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {printable(message)}\n"
    try:
        app(prog_name="featopt")
    except FeatoptError as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
