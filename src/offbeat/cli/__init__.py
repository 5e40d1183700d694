"""The `offbeat` command. Commands import what they need when they run, so that help comes at once."""

import gc
import io
import os
import signal
import sys


def main() -> None:
    """Run a command. An error that the user can mend is one message and exit status 2."""
    gc.set_threshold(200_000)  # collecting during imports would add a fifth to the start
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # idle BLAS threads sleep rather than spin
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwinds, so that no draft file stays behind
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    from offbeat.cli.commands import app
    from offbeat.cli.terminal import say
    from offbeat.errors import OffbeatError

    try:
        app(prog_name="offbeat")
    except OffbeatError as error:
        say(f"Error: {error}")
        sys.exit(2)
    finally:
        gc.freeze()  # spares the collection at exit
