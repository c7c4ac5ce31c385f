"""Output on streams whose encoding lacks some characters, such as cp1252 or ASCII."""

import codecs
import io
import sys

_ERROR_HANDLER_NAME = "distcachalot-transliterate"
_ASCII_SPELLINGS = {"°": " deg", "−": "-", "ℓ": "l", "β": "beta", "λ": "lambda", "μ": "mu"}


def configure_output_streams() -> None:
    """Make stdout and stderr write an ASCII substitute for each character they cannot encode."""
    codecs.register_error(_ERROR_HANDLER_NAME, _substitute_character)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_ERROR_HANDLER_NAME)


def _substitute_character(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    escape_sequence = character.encode("ascii", "backslashreplace").decode()
    return _ASCII_SPELLINGS.get(character, escape_sequence), error.start + 1
