"""Precedence of presets, configuration files and flags."""

import distcachalot as dc
from distcachalot.workflow.configuration import merge_config_sources, split_grid


def test_flags_override_config_file_which_overrides_preset(tmp_path):
    config_path = tmp_path / "a.toml"
    config_path.write_text('preset = "paper"\natoms = 64\nmu = 1')
    settings = dc.TrainingSettings(**merge_config_sources(None, config_path, {"mu": 2}))
    assert settings.mu == 2
    assert settings.atoms == 64
    assert settings.passes == 15
    assert settings.regressor == "logistic"
    assert settings.cues == ()


def test_sweep_without_grid_uses_paper_preset():
    grid, settings = split_grid(None, None, {"passes": ["3"]})
    assert grid == {}
    assert settings == dc.TrainingSettings(**dc.PRESETS["paper"] | {"passes": 3})
