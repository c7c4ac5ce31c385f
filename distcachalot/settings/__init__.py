"""Frozen, validated settings, grouped by stage. All defaults are defined here."""

from distcachalot.settings.base import Settings
from distcachalot.settings.detection import DetectionSettings, SourceSettings
from distcachalot.settings.execution import DEFAULT_WORKER_TIMEOUT_SECONDS, ClusterSettings
from distcachalot.settings.localization import (
    DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    MultilaterationSettings,
    MultipathSettings,
    TrackingSettings,
)
from distcachalot.settings.survey import SurveySettings
from distcachalot.settings.training import (
    ECHO_CUES,
    PAPER_PATCH_SETTINGS,
    PRESETS,
    CodingSettings,
    DictionarySettings,
    PatchSettings,
    PoolingSettings,
    TrainingSettings,
)

__all__ = [
    "DEFAULT_SOUND_SPEED_METRES_PER_SECOND",
    "DEFAULT_WORKER_TIMEOUT_SECONDS",
    "ECHO_CUES",
    "PAPER_PATCH_SETTINGS",
    "PRESETS",
    "ClusterSettings",
    "CodingSettings",
    "DetectionSettings",
    "DictionarySettings",
    "MultilaterationSettings",
    "MultipathSettings",
    "PatchSettings",
    "PoolingSettings",
    "Settings",
    "SourceSettings",
    "SurveySettings",
    "TrackingSettings",
    "TrainingSettings",
]
