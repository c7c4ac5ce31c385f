"""The versions of dependencies whose private interfaces were tested."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from packaging.specifiers import SpecifierSet

TESTED_VERSIONS = {
    "dask": ">=2026.1,<2027",
    "dask-ml": ">=2025.1,<2026",
    "distributed": ">=2026.1,<2027",
    "numba": ">=0.62,<0.69",
    "tornado": ">=6.2,<7",
}


@contextmanager
def guard_private_api(package: str) -> Iterator[None]:
    """Attribute a failure in the block to the version of `package`, if that version is untested.

    An untested version is not rejected in advance, because most releases are compatible.
    """
    try:
        yield
    except (ImportError, AttributeError, TypeError, LookupError) as error:
        installed_version, tested_specifier = version(package), TESTED_VERSIONS[package]
        if SpecifierSet(tested_specifier).contains(installed_version, prereleases=True):
            raise
        raise RuntimeError(
            f"{package} {installed_version} changed a private interface that distcachalot uses. "
            f'Install "{package}{tested_specifier}", or upgrade distcachalot.'
        ) from error
