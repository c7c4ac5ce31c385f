"""Workaround for a stale OpenSSL error that breaks unrelated TLS connections.

With OpenSSL 3.4 or later, a failed write leaves its error in the thread's error queue, and Python
then raises it for other connections too (https://github.com/python/cpython/issues/148594). One lost
worker would end the run.
"""

import ssl
from contextlib import suppress

from distcachalot._compat.versions import guard_private_api

_FIRST_AFFECTED_OPENSSL_VERSION = (3, 4)


def has_error_queue_bug() -> bool:
    return ssl.OPENSSL_VERSION_INFO >= _FIRST_AFFECTED_OPENSSL_VERSION


def patch_tls_stream_close() -> None:
    """Make Tornado's `SSLIOStream.close_fd` clear the error queue, if OpenSSL is affected.

    The patch applies to the whole process. Repeated calls have no further effect.
    """
    if not has_error_queue_bug():
        return
    with guard_private_api("tornado"):
        from tornado.iostream import SSLIOStream

        original_close_fd = SSLIOStream.close_fd
        if original_close_fd.__module__ == __name__:
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

        def clear_errors_and_close(stream: SSLIOStream) -> None:
            # Python has no function that clears the queue, but clears it when set_ciphers fails.
            with suppress(ssl.SSLError):
                context.set_ciphers("invalid cipher")
            original_close_fd(stream)

        SSLIOStream.close_fd = clear_errors_and_close  # type: ignore[method-assign, assignment]
