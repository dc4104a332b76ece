"""cpu_time.py FILE PROGRAM ARGS runs a program, and writes the CPU seconds of all that it started, daemons too."""

import contextlib
import ctypes
import os
import resource
import subprocess
import sys

PR_SET_CHILD_SUBREAPER = 36

ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
child = subprocess.Popen(sys.argv[2:])
failed = True
with contextlib.suppress(ChildProcessError):
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            failed = status != 0
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
with open(sys.argv[1], "w") as file:
    file.write(str(usage.ru_utime + usage.ru_stime))
sys.exit(int(failed))
