"""Finds the programs that `./run test` installs from conda-forge."""

import os
import shutil
import sys


def find_program(name):
    executable = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], f"{sys.prefix}/tools/bin"]))
    assert executable, f"the tests need {name}: ./run test installs it"
    return executable
