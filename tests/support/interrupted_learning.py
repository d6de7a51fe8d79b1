"""Runs `learn` over and over, in copies of a folder, and stops each run at a later point.

python interrupted_learning.py FOLDER DATA
"""

import os
import resource
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

from modrec.flow.learn import learn
from modrec.learning.settings import LearnSettings

source, data = map(Path, sys.argv[1:])


def update(folder):
    learn(folder / "model.onnx", data, folder / "live.onnx", LearnSettings(steps=2, seed=1))


def in_a_copy(name, sabotage):
    """The exit status, which is 3 after an `OSError`."""
    folder = Path(shutil.copytree(source, source.with_name(name)))
    if not (child := os.fork()):
        sabotage(folder)
        try:
            update(folder)
        except OSError:
            os._exit(3)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(name, status, flush=True)
    return status


def kill_at_rename(number):
    renames = count()

    def hook(event, arguments):
        ours = event == "os.rename" and arguments[1].startswith(str(source.parent))
        if ours and next(renames) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda folder: sys.addaudithook(hook)


def limit_files(size, action):
    def limit(folder):
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


update(Path(shutil.copytree(source, source.with_name("whole"))))
for number in count():
    if in_a_copy(f"killed-{number}", kill_at_rename(number)) != -signal.SIGKILL:
        break
# The first size stops the model's file half way, and the second the memory's.
for size in (1000, 3 * (source / "live.onnx").stat().st_size):
    in_a_copy(f"full-{size}", limit_files(size, signal.SIG_IGN))
    in_a_copy(f"killed-writing-{size}", limit_files(size, signal.SIG_DFL))
