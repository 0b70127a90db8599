"""The entry point: choose the command, run it, and turn its outcome into an exit status."""

import io
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kernelmed.cli.command import COMMANDS, Arguments, Command, load_command
from kernelmed.cli.parser import DEMO_HELP, command_parser, output_parser, overview_parser
from kernelmed.cli.terminal import progress_bar
from kernelmed.errors import InputError

SUCCESS, FAILURE, BAD_INPUT = 0, 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and threading.current_thread() is threading.main_thread():
        # Job schedulers end programs this way; unwinding removes the temporary files.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the console cannot show is no failure
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        return _fail(f"{error.filename}: {error.strerror}.", BAD_INPUT)
    except OSError as error:
        return _fail(str(error), FAILURE)
    except MemoryError:
        return _fail("There is not enough memory for this input.", FAILURE)
    except KeyboardInterrupt:
        return _fail("Interrupted.", FAILURE)


def _fail(message: str, status: int) -> int:
    print(f"kernelmed: {message}", file=sys.stderr)
    return status


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["demo"]:
        from kernelmed.cli.demo import run_demos

        given = output_parser("demo", DEMO_HELP).parse_args(words[1:])
        with progress_bar() as progress:
            run_demos(Path(given.output), not given.no_report, progress)
        print(f"Wrote a result for each module under {given.output}")
        return SUCCESS
    name = next((name for name in COMMANDS if name.split() == words[: len(name.split())]), None)
    if name is None:
        parser = overview_parser()
        parser.parse_args(words)
        parser.error("the command must come first")
    command = load_command(name)
    parsed = command_parser(name, command).parse_args(words[len(name.split()) :])
    values = {key: value for key, value in vars(parsed).items() if value is not None}
    folder, report = Path(values.pop("output")), not values.pop("no_report")
    if command.per_case and "cohort" in values:
        return _run_cohort(name, values, folder, report)
    if command.per_case and ("jobs" in values or "scheduler" in values):
        raise InputError("--jobs and --scheduler go with --cohort.")
    return _run_once(command, Arguments(values), folder, report)


def _run_once(command: Command, arguments: Arguments, folder: Path, report: bool) -> int:
    from kernelmed.io.output import check_writable, write_result

    arguments.check_required(command)
    check_writable(folder)
    with progress_bar() as progress:
        result = command.run(arguments, progress)
        write_result(result, folder, report, arguments.input_paths(command))
    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if command.describe:
        print(command.describe(result))
    print(f"Wrote {folder}")
    return FAILURE if getattr(result, "failed", None) else SUCCESS  # training goes on without its failed cases


def _run_cohort(name: str, values: dict[str, Any], folder: Path, report: bool) -> int:
    from kernelmed.cli.cohort import run_cohort

    table, jobs, scheduler = values.pop("cohort"), values.pop("jobs", None), values.pop("scheduler", None)
    with progress_bar(log_steps=True) as progress:
        result = run_cohort(
            name, table, folder, values, report=report, jobs=jobs, scheduler=scheduler, progress=progress
        )
    for warning in result.warnings:
        print(warning, file=sys.stderr)
    print(f"{result.tally()} Wrote {folder}")
    return FAILURE if result.failed else SUCCESS
