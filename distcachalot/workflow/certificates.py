"""TLS credentials of a cluster. Any peer of a Dask scheduler can run code, so all authenticate."""

import datetime
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distcachalot.errors import InputError

_AUTHORITY_FILE_NAME = "ca.pem"
_CERTIFICATE_FILE_NAME = "cert.pem"
_KEY_FILE_NAME = "key.pem"
_FILE_NAMES = (_AUTHORITY_FILE_NAME, _CERTIFICATE_FILE_NAME, _KEY_FILE_NAME)
_VALIDITY_DAYS = 825
_MAX_CLOCK_SKEW_DAYS = 1


def write_certificates(directory: Path) -> None:
    """Write a certificate authority, a peer certificate that it signs, and the peer's private key.

    The authority's private key is discarded, and only the owner can read the files. Dask's
    temporary certificate is unsuitable, because it lacks extensions that Python 3.13 requires.
    """
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    for file_name in _FILE_NAMES:
        if (directory / file_name).exists():
            raise InputError(
                f"{directory} already contains '{file_name}'. Use a directory without certificates."
            )
    authority_key = ec.generate_private_key(ec.SECP256R1())
    peer_key = ec.generate_private_key(ec.SECP256R1())
    file_contents = {
        _AUTHORITY_FILE_NAME: _sign_certificate(authority_key, authority_key),
        _CERTIFICATE_FILE_NAME: _sign_certificate(peer_key, authority_key),
        _KEY_FILE_NAME: peer_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ),
    }
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file_name, content in file_contents.items():
        path = directory / file_name
        path.touch(mode=0o600, exist_ok=False)
        path.write_bytes(content)


def _sign_certificate(subject_key: Any, authority_key: Any) -> bytes:
    """Return the PEM certificate for `subject_key`. If self-signed, it is the authority's."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization

    is_authority = subject_key is authority_key
    subject_role = "authority" if is_authority else "peer"
    public_key = subject_key.public_key()
    now = datetime.datetime.now(datetime.UTC)
    key_usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        encipher_only=False,
        decipher_only=False,
    )
    authority_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    certificate = (
        x509.CertificateBuilder()
        .issuer_name(x509.Name.from_rfc4514_string("CN=distcachalot authority"))
        .subject_name(x509.Name.from_rfc4514_string(f"CN=distcachalot {subject_role}"))
        .public_key(public_key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=_MAX_CLOCK_SKEW_DAYS))
        .not_valid_after(now + datetime.timedelta(days=_VALIDITY_DAYS))
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(key_usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
        .add_extension(authority_id, critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)


@contextmanager
def create_security(directory: Path | None, temporary_parent: str | None = None) -> Iterator[Any]:
    """Yield the `distributed.Security` for a new cluster, with the certificates in `directory`.

    If `directory` is None, certificates are generated under `temporary_parent`, or else under the
    system's temporary directory, and removed on exit.
    """
    if directory is not None:
        yield load_security(directory)
        return
    with tempfile.TemporaryDirectory(prefix=".tls-", dir=temporary_parent) as temporary_directory:
        write_certificates(Path(temporary_directory))
        yield load_security(Path(temporary_directory))


def load_security(directory: Path) -> Any:
    """Return a `distributed.Security` that uses the certificates in `directory` for all roles."""
    from distributed import Security

    for file_name in _FILE_NAMES:
        if not (directory / file_name).is_file():
            raise InputError(
                f"The --tls directory {directory} has no file '{file_name}'. "
                f"Create the certificates with 'distcachalot certificates {directory}'."
            )
        (directory / file_name).open("rb").close()  # OpenSSL's errors do not name the file
    directory = directory.absolute()
    if "\n" in str(directory):  # Dask would take the path for the certificate itself
        raise InputError(f"The path of certificates must be one line; got {str(directory)!r}.")
    paths = {"tls_ca_file": str(directory / _AUTHORITY_FILE_NAME)}
    for role in ("client", "scheduler", "worker"):
        paths[f"tls_{role}_cert"] = str(directory / _CERTIFICATE_FILE_NAME)
        paths[f"tls_{role}_key"] = str(directory / _KEY_FILE_NAME)
    return Security(require_encryption=True, **paths)
