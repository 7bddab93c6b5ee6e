"""Runs a command in this process."""

from typer.testing import CliRunner

from featopt.cli import app


def featopt_command(*arguments):
    """What it printed. Its error is raised."""
    ended = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert ended.exit_code == 0, ended.output
    return ended.stdout
