"""The `glp-gpu` command."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from glp_gpu._version import __version__
from glp_gpu.cli import check, demo, select
from glp_gpu.cli.options import DATA, RANKING, flag

COMMANDS = {"select": select, "demo": demo, "check": check}
SPELT_ALIKE = [*DATA, *RANKING, "include", "exclude", "gene_symbols", "groupby"]
#: An option as the package's messages spell it, with or without a text as its value.
PYTHON_OPTION = re.compile(rf"`({'|'.join(SPELT_ALIKE)})(=['\"](.*?)['\"])?`")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message}. See `{self.prog} --help`.")
        sys.exit(2)


def build_parser() -> Parser:
    parser = Parser(prog="glp-gpu", description="Select informative genes from single-cell counts.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            status: int = arguments.run(arguments)
        except KeyboardInterrupt:
            _say("error", "Interrupted.")
            return 130
        except BrokenPipeError:  # as after `--genes - | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except Exception as error:
            if os.environ.get("GLP_GPU_TRACEBACK"):
                raise
            _say("error", _explain(error))
            return 1
    return status


def _explain(error: Exception) -> str:
    if isinstance(error, KeyError) and error.args:
        return str(error.args[0])
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, ValueError | OSError | ImportError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error} (set GLP_GPU_TRACEBACK=1 to see where)"


def _show_warning(message: Warning | str, *origin: Any, **more: Any) -> None:
    _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    message = message.replace("`check_values=False`", "--no-check-values")
    message = message.replace("`use_raw=True`", "--use-raw")
    message = PYTHON_OPTION.sub(lambda found: f"{flag(found[1])} {found[3] or ''}".strip(), message)
    print(f"glp-gpu: {kind}:", *message.split(), file=sys.stderr)
