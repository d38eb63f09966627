"""Progress and notices. They go to standard error, which leaves standard output to results."""

import shutil
import sys

from rich.console import Console

# Names and paths come from users, so brackets and colons in them must stay text.
# A notebook sets FORCE_COLOR, which would have its workers draw live bars into a pipe.
console = Console(
    stderr=True,
    force_terminal=None if sys.stderr.isatty() else False,
    markup=False,
    emoji=False,
    highlight=False,
    soft_wrap=True,
)


def output_width() -> int:
    """Lines that go to a file or a pipe are never wrapped."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
