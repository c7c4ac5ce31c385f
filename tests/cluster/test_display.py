import pytest

from distcachalot.execution.progress import logger
from distcachalot.workflow.display import display_progress


@pytest.mark.parametrize("verbose", [False, True])
def test_debug_messages_are_printed_only_if_verbose(capsys, verbose):
    initial_level = logger.level
    with display_progress(verbose):
        logger.debug("debug message")
        logger.info("info message")
    stderr = capsys.readouterr().err
    assert "info message" in stderr
    assert ("debug message" in stderr) == verbose
    assert logger.level == initial_level


def test_format_message_is_applied_to_log_messages(capsys):
    with display_progress(format_message=str.upper):
        logger.info("read %d files", 3)
    assert "READ 3 FILES" in capsys.readouterr().err
