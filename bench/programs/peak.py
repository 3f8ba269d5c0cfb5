"""Run a command, and write its peak resident memory, in MiB, to a file.

Usage: peak.py FILE COMMAND...

A child's peak starts at its parent's size and survives exec. So the parent must be this bare
interpreter, which is smaller than anything it measures, and not the benchmark.
"""

import os
import sys

_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), file=file)
sys.exit(os.waitstatus_to_exitcode(status))
