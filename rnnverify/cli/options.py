"""Options that several commands share, and the end of a command that gives a verdict."""

from collections.abc import Callable
from typing import Any, NoReturn

import click

from rnnverify.report import terminal
from rnnverify.report.defaults import TIMEOUT
from rnnverify.report.run import Run
from rnnverify.report.writing import ReportFiles
from rnnverify.support import checks
from rnnverify.verdict.limits.rules import RULES, Rule

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


# These give the command the arguments rule, rtol and atol.
rule_options = together(
    click.option(
        "--rule",
        type=click.Choice(RULES, case_sensitive=False),
        default="calibrated",
        show_default=True,
        help="How the limits are set.",
    ),
    click.option("--rtol", type=click.FloatRange(min=0), help="The relative limit of --rule allclose."),
    click.option("--atol", type=click.FloatRange(min=0), help="The absolute limit of --rule allclose."),
)
# These give it json, html and junit, for `ReportFiles`.
report_options = together(
    click.option("--json", metavar="FILE", help="Write every result as JSON."),
    click.option("--html", metavar="FILE", help="Write a self-contained page."),
    click.option("--junit", metavar="FILE", help="Write JUnit XML."),
)


set_option = click.option(
    "--set",
    "settings",
    metavar="AXIS=VALUES",
    multiple=True,
    help="Only these values of an axis, such as hidden_size=128,256 or hx=false.",
)
timeout_option = click.option(
    "--timeout",
    metavar="SECONDS",
    default=TIMEOUT,
    show_default=True,
    callback=lambda context, option, seconds: checks.real("--timeout", seconds, 0),
    help="For one call of the candidate; more for the first call and large cases; 0 for none.",
)


def chosen_rule(options: dict[str, Any]) -> Rule:
    return Rule(options["rule"], options["rtol"], options["atol"])


def report_files(options: dict[str, Any], *inputs: Any) -> ReportFiles:
    """`inputs` are paths that no report may overwrite."""
    return ReportFiles(inputs, **{key: options[key] for key in ("json", "html", "junit")})


def finish(run: Run, files: ReportFiles) -> NoReturn:
    """Write the reports, print the failures and the summary, and exit with 0 if the run is green, else 1."""
    try:  # The files come first, so that a closed pipe cannot cost them.
        files.write(run)
    finally:
        click.echo(terminal.failures(run) + terminal.summary(run), nl=False)
        if run.seconds:
            click.echo(f"{'time':<13}{run.seconds:.1f} s")
        click.secho(terminal.verdict_line(run), fg="green" if run.green else "red", bold=True)
    raise click.exceptions.Exit(0 if run.green else 1)
