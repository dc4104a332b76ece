"""What a job with no image finds. The smoke test reports each failure as an assumption that did not hold."""

import os
import platform


def test_openssl() -> None:
    import hashlib
    import ssl

    import gpu_wheels_smoke  # noqa: F401

    assert ssl.create_default_context().cert_store_stats() is not None
    assert hashlib.sha256().name == "sha256"
    assert "/var/lang" not in os.environ.get("LD_LIBRARY_PATH", "")


def test_glibc() -> None:
    assert platform.libc_ver() == ("glibc", "2.34")


def test_no_socket() -> None:
    assert not os.path.exists("/run/machine-docker.sock")
