import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def kernels():
    """Each kernel's name and listing, as built for sm_90."""
    command = [os.environ["HOTROW_CUOBJDUMP"], "-sass", "-arch=sm_90", os.environ["HOTROW_PROGRAM"]]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    functions = listing.split("Function : ")[1:]
    if not functions:
        pytest.skip("not built for sm_90")
    return dict(function.split(maxsplit=1) for function in functions)
