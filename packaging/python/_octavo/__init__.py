"""The `octavo` command of a pip installation, which becomes the program beside this file.

There the program finds its bundled libraries by a relative path, wherever pip puts the package.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "octavo"), sys.argv)
