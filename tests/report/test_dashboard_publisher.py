import subprocess
import sys
from unittest.mock import Mock

import msgpack
import numpy as np

from distcachalot.execution.progress import LearningSnapshot, ProgressEvent, Score
from distcachalot.report.dashboard import DashboardPublisher


def test_mount_failure_logs_one_line_warning_and_disables_publishing(caplog):
    client = Mock()
    client.register_plugin.side_effect = AttributeError("first line\nsecond line")
    publisher = DashboardPublisher(client)
    publisher(ProgressEvent("Encoding", 1, "clicks", is_finished=True))
    assert not publisher.is_mounted
    client.set_metadata.assert_not_called()
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert caplog.messages[0].endswith("AttributeError: first line second line")


def test_published_state_is_serializable_with_msgpack():
    client = Mock()
    event = ProgressEvent(
        "Learning atoms",
        total=np.int64(8),
        unit="patches",
        is_finished=True,
        learning=LearningSnapshot((np.float32(0.5),), atoms=np.eye(2), pca_axes=np.eye(2, 3)),
        scores=[
            Score("range", "model", "grouped", 174.0, 209.0),
            Score("range", "model", "random", 90.0, 95.0),
        ],
    )
    DashboardPublisher(client)(event)
    _, state = client.set_metadata.call_args.args
    assert msgpack.unpackb(msgpack.packb(state, strict_types=True)) == state
    assert state["stages"]["Learning atoms"]["total"] == 8
    assert state["atom_waveforms"] == [[1, 0, 0], [0, 1, 0]]
    assert state["grouped_scores"] == {"model": {"range": [174.0, 209.0]}}


def test_dashboard_does_not_import_matplotlib():
    code = "import sys, distcachalot.report.dashboard; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
