import os
import time
import urllib.request

import pytest
from gpu_wheels_smoke import fill


def test_gpu_memory_holds_what_was_set() -> None:
    # The runner samples the GPU, so it must be in use for a while.
    end = time.monotonic() + 3
    while time.monotonic() < end:
        assert fill(7, 1 << 26) == bytes([7]) * (1 << 26)


def test_the_role_can_be_reached() -> None:
    """Skips if it cannot, which the smoke test then reports as an assumption that did not hold."""
    try:
        url = "http://169.254.170.2" + os.environ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"]
        with urllib.request.urlopen(url, timeout=10) as response:
            status = response.status
    except (KeyError, OSError):
        pytest.skip("The container cannot reach its role.")
    assert status == 200
