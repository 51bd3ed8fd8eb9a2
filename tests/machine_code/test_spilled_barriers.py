"""Keeps branches shallow enough for ptxas to hold every convergence barrier in its own register.

Beyond twelve nested ones it spills them with BMOV. An accumulating kernel with such code lost a row
of traces/failures/spilled-barriers.fuzz.json, as if a diverged warp had passed a barrier early. The
cause is not proven, so this is a precaution. The cure is to flatten the deepest branches.
"""


def test_no_kernel_spills_a_convergence_barrier(kernels):
    assert any("BSSY" in listing for listing in kernels.values())
    assert [name for name, listing in kernels.items() if "BMOV" in listing] == []
