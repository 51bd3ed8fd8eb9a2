import os
import subprocess

import pytest


@pytest.fixture(scope="session", params=os.environ["HOTROW_ARCHITECTURES"].split(","))
def kernels(request):
    """Each kernel's name and listing, for one of the architectures that are shipped."""
    functions = []
    for binary in os.environ["HOTROW_BINARIES"].split(":"):
        command = [os.environ["HOTROW_CUOBJDUMP"], "-sass", f"-arch=sm_{request.param}", binary]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        functions += listing.split("Function : ")[1:]
    assert any("lookup_kernel" in function for function in functions)
    return dict(function.split(maxsplit=1) for function in functions)
