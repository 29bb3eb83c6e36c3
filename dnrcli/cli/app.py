"""The `dnr` command: its subcommands, and how it ends."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated

from typer import Exit, Option, Typer

from dnrcli import __version__, progress
from dnrcli.cli.build_dataset import build_dataset
from dnrcli.cli.compare import compare
from dnrcli.cli.console import Terminal, complain
from dnrcli.cli.demo import demo
from dnrcli.cli.evaluate import evaluate
from dnrcli.cli.feedback import feedback
from dnrcli.cli.fetch import fetch
from dnrcli.cli.info import info
from dnrcli.cli.lists import lists
from dnrcli.cli.predict import predict
from dnrcli.cli.read import read
from dnrcli.cli.recommend import recommend
from dnrcli.cli.refactor_tags import refactor_tags
from dnrcli.cli.search import search
from dnrcli.cli.serve import serve
from dnrcli.cli.subscribe import subscribe
from dnrcli.cli.tag_graph import tag_graph
from dnrcli.cli.train import train
from dnrcli.errors import InputError, UsageError
from dnrcli.machine import THREAD_SETTINGS

_OBJECTS_A_COLLECTION = 10_000  # Python's 700 makes a tenth of a short command's time go to collecting garbage

app = Typer(
    help="News recommendation. A step prints the path of what it wrote, so steps join with pipes:\n\n"
    "dnr build-dataset MINDsmall_train.zip MINDsmall_dev.zip -o data | dnr train -o model | dnr evaluate",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command its reporter, and turn what the user can mend into a short message."""

    @wraps(command)
    def run(**options: object) -> None:
        progress.reporter = Terminal() if progress.is_first_process() else progress.Reporter()
        try:
            command(**options)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that the last flush is quiet too
        except InputError as error:
            complain(str(error))
            raise Exit(2 if isinstance(error, UsageError) else 1) from None
        except MemoryError:
            complain("The machine ran out of memory. Use fewer days or --sample, or a machine with more.")
            raise Exit(1) from None
        except OSError as error:
            complain(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
            raise Exit(1) from None
        except Exception as error:
            code = re.search(r"\(os error (\d+)\)", str(error))  # how polars reports a full disk
            if not code:
                raise
            complain(f"{os.strerror(int(code[1]))}.")
            raise Exit(1) from None

    return run


for each in (
    build_dataset,
    refactor_tags,
    tag_graph,
    train,
    predict,
    evaluate,
    compare,
    lists,
    serve,
    subscribe,
    fetch,
    recommend,
    read,
    search,
    feedback,
    info,
    demo,
):
    app.command()(_guarded(each))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dnr {__version__}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for name, value in THREAD_SETTINGS.items():
        os.environ.setdefault(name, value)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)  # or Python would search all that was imported for garbage, only to end
    app(prog_name="dnr")
