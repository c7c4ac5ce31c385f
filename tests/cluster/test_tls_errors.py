import asyncio
import multiprocessing
import socket
import ssl
from concurrent.futures import ProcessPoolExecutor

import pytest
from tornado.iostream import IOStream, SSLIOStream, StreamClosedError

from distcachalot._compat.tls import has_error_queue_bug
from distcachalot.workflow import tls_errors
from distcachalot.workflow.certificates import create_security


async def open_tls_connection(security):
    """Return the client and server streams of a TLS connection over a socket pair."""
    client_stream, server_stream = map(IOStream, socket.socketpair())
    client_context = security.get_connection_args("client")["ssl_context"]
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    client_stream, server_stream = await asyncio.gather(
        client_stream.start_tls(server_side=False, ssl_options=client_context),
        server_stream.start_tls(server_side=True, ssl_options=server_context),
    )
    await server_stream.write(b"hello")
    await client_stream.read_bytes(5)
    return client_stream, server_stream


async def transfer_after_failed_write(security, message):
    """Make a write fail on one connection, then send `message` on another and return the result."""
    broken_stream, closed_peer = await open_tls_connection(security)
    reader, writer = await open_tls_connection(security)
    closed_peer.close()
    with pytest.raises(StreamClosedError) as error_info:
        await broken_stream.write(b"request")
    assert error_info.value.real_error
    try:
        received, _ = await asyncio.gather(reader.read_bytes(len(message)), writer.write(message))
        return received
    finally:
        reader.close()
        writer.close()


def has_working_transfer(is_patched):
    if is_patched:
        tls_errors.dask_setup()
    with create_security(None) as security:
        try:
            return asyncio.run(transfer_after_failed_write(security, b"data")) == b"data"
        except StreamClosedError:
            return False


@pytest.mark.skipif(
    not has_error_queue_bug(),
    reason=f"the error queue bug requires OpenSSL 3.4 or later; got {ssl.OPENSSL_VERSION}",
)
def test_failed_write_does_not_break_other_connections():
    # New processes, because the patch and OpenSSL's error queue outlast a test.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as executor:
        if executor.submit(has_working_transfer, is_patched=False).result():
            pytest.skip(f"this Python with {ssl.OPENSSL_VERSION} works without the patch")
        assert executor.submit(has_working_transfer, is_patched=True).result()


@pytest.mark.parametrize(
    ("openssl_version", "expects_patch"),
    [((3, 3, 0, 9, 0), False), ((3, 4, 0, 0, 0), True)],
    ids=["openssl-3.3", "openssl-3.4"],
)
def test_close_fd_is_patched_once_from_openssl_3_4(monkeypatch, openssl_version, expects_patch):
    closed_streams = []

    def record_close(stream):
        closed_streams.append(stream)

    monkeypatch.setattr(ssl, "OPENSSL_VERSION_INFO", openssl_version)
    monkeypatch.setattr(SSLIOStream, "close_fd", record_close)
    tls_errors.dask_setup()
    close_fd = SSLIOStream.close_fd
    assert (close_fd is not record_close) == expects_patch
    tls_errors.dask_setup()
    assert SSLIOStream.close_fd is close_fd
    close_fd("stream")
    assert closed_streams == ["stream"]
