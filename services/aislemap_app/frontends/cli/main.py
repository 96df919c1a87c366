"""The entry point. A command's module loads only when it is called, so that start-up stays short."""

import gc
import importlib
import os
import sys

import click

from aislemap.errors import AislemapError

# Each is `command` in the module of the same name.
COMMANDS = {
    "demo": "Run the whole pipeline on the bundled sample.",
    "extract": "Find the store and item IDs of URLs.",
    "stores": "List and set the rules that find stores' items in URLs.",
    "catalog": "Import and look up items and their categories.",
    "label": "Turn HTTP logs into labelled events.",
    "events": "Export events, and list runs and missing items.",
    "taxonomy": "Build, map, explain and review category trees.",
    "crawl": "Crawl store catalogues and query forms.",
    "sites": "Categorise sites, and list unknown hosts.",
    "sensitive": "Explain what is withheld, clear false alarms, add rules.",
    "profile": "Show and edit subscribers' interests.",
    "audience": "Define, size and export audiences.",
    "privacy": "Consent, export, erasure, retention and the audit log.",
    "collect": "Collect live behaviour from the browser script.",
    "search": "Index and search items and pages.",
    "rules": "Mine association rules from baskets.",
    "next": "Predict the next item, category or page.",
    "match": "Match subscribers' interests with records.",
    "console": "Serve the analyst's console.",
    "report": "Write the console's read-only part as one HTML file.",
    "serve": "Serve one gRPC service, or all.",
    "jobs": "List, watch and cancel the servers' jobs.",
    "status": "Check each dependency, and show how old the data is.",
    "backup": "Copy all state to a folder, also while a run is going.",
    "restore": "Bring a backup back.",
    "move": "Move a home to PostgreSQL, S3 and HBase.",
    "certs": "Make the certificates and Secrets for mutual TLS.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"aislemap_app.frontends.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except AislemapError as error:
            click.echo(f"aislemap: {error}", err=True)
            ctx.exit(error.exit_status)
        except ModuleNotFoundError as error:
            click.echo(f"aislemap: this command needs {error.name}, which this install or image lacks", err=True)
            ctx.exit(1)
        except BrokenPipeError:
            raise
        except OSError as error:
            click.echo(f"aislemap: {error}", err=True)
            ctx.exit(1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="aislemap")
def aislemap() -> None:
    """Turn HTTP logs into consented, pseudonymous shopping interests.

    State lives in $AISLEMAP_HOME. Exit status: 0 done, 1 failed, 2 wrong call or unusable input.
    """


def main() -> None:
    # Importing the data libraries makes many lasting objects, which the collector would walk again and again.
    gc.set_threshold(200_000)
    if sys.argv[1:2] in (["label"], ["extract"], ["rules"]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that the run needs
    if sys.argv[1:2] == ["label"]:
        from aislemap_app.frontends.cli.allocators import keep_freed_memory

        keep_freed_memory()
    try:
        aislemap(prog_name="aislemap")
    finally:
        gc.freeze()  # spares the last collections at exit
