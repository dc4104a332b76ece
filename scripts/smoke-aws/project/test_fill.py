from gpu_wheels_smoke import fill


def test_gpu_memory_holds_what_was_set() -> None:
    assert fill(7, 1024) == bytes([7]) * 1024
