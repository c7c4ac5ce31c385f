"""The command line. Commands import their modules lazily, so that `--help` is fast."""

import atexit
import gc
import signal
import sys
import traceback
from collections.abc import Sequence

from distcachalot.cli.output_encoding import configure_output_streams
from distcachalot.errors import InputError
from distcachalot.workflow import GC_THRESHOLD_ALLOCATION_COUNT

_EXIT_STATUS_INVALID_INPUT = 2
_EXIT_STATUS_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status: 0, 2 (invalid input), 3 (faulty audio files) or 130 (interrupted)."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job closes its cluster
    # Garbage collection would otherwise dominate both the imports and the interpreter's exit.
    gc.set_threshold(GC_THRESHOLD_ALLOCATION_COUNT)
    atexit.register(gc.freeze)
    configure_output_streams()
    from cyclopts import CycloptsError

    from distcachalot.cli import commands
    from distcachalot.cli.messages import format_error, replace_parameters_with_flags

    is_verbose = False
    try:
        command, bound, _ = commands.app.parse_args(
            arguments, print_error=False, exit_on_error=False
        )
        if not command.__module__.startswith(commands.__name__):  # help or version
            return command(*bound.args, **bound.kwargs) or 0
        from distcachalot.workflow.display import display_progress

        is_verbose = bound.arguments.get("verbose", False)
        with display_progress(is_verbose, replace_parameters_with_flags):
            return command(*bound.args, **bound.kwargs) or 0
    except (InputError, CycloptsError, OSError) as error:
        if is_verbose:
            traceback.print_exc()
        print(f"Error: {format_error(error)}", file=sys.stderr)
        return _EXIT_STATUS_INVALID_INPUT
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        return _EXIT_STATUS_INTERRUPTED
