"""Dask preload module that keeps one broken TLS connection from breaking the others.

Every process of a cluster preloads it. Users' scripts refer to it by its module path.
"""

from typing import Any

from distcachalot._compat.tls import patch_tls_stream_close


def dask_setup(server: Any = None) -> None:
    """Apply the workaround for OpenSSL 3.4 and later. Dask calls this with the starting server."""
    patch_tls_stream_close()
