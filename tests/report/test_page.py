from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import distcachalot as dc
from distcachalot.core.targets import LABEL_TARGETS
from distcachalot.report.summary import format_baseline_comparison, summarize_clicks
from distcachalot.report.training_clicks import match_training_clicks

HTML_MARKUP_NAME = "<b>A&B"
VERSION_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "version-1"


def rename_first_hydrophone(dataset):
    names = np.where(dataset.hydrophone.values == "H1", HTML_MARKUP_NAME, dataset.hydrophone.values)
    return dataset.drop_vars("hydrophone").assign_coords(hydrophone=("click", names))


@pytest.mark.slow
def test_report_loads_offline_and_escapes_hydrophone_names(browser_page, model, clicks, tmp_path):
    report_path = tmp_path / "report.html"
    html = dc.model_report(rename_first_hydrophone(model), rename_first_hydrophone(clicks))
    report_path.write_text(html, encoding="utf-8")
    requested_urls = []
    browser_page.on("request", lambda request: requested_urls.append(request.url))
    browser_page.goto(report_path.as_uri())
    assert [url for url in requested_urls if not url.startswith("data:")] == [report_path.as_uri()]
    assert "Range: the model beats the baseline" in browser_page.inner_text(".summary")
    assert "pooled RMSE" in browser_page.inner_text(".summary")
    assert HTML_MARKUP_NAME in browser_page.locator("tbody th").all_inner_texts()
    image_widths = browser_page.eval_on_selector_all(
        "img", "images => images.map(image => image.naturalWidth)"
    )
    assert len(image_widths) == 7
    assert min(image_widths) > 900


def test_score_bar_widths_equal_grouped_armse(model):
    bars = dc.figures.scores(model).axes[0].patches
    expected_widths = model.armse.sel(target="range", split="grouped").isel(scored_hydrophone=-1)
    assert [bar.get_width() for bar in bars] == expected_widths.values.tolist()


def test_legend_shows_hydrophone_names_verbatim(model):
    legend = dc.figures.estimates_against_truth(rename_first_hydrophone(model)).legends[0]
    assert HTML_MARKUP_NAME in [text.get_text() for text in legend.texts]


@pytest.mark.parametrize(
    ("armse", "pooled_rmse", "expected_phrase"),
    [
        (500, 600, "model beats"),
        (980, 600, "barely beats"),
        (1100, 600, "does not beat"),
        (500, 1300, "does not beat"),
    ],
)
def test_baseline_comparison_names_both_scores_and_follows_the_worse(
    armse, pooled_rmse, expected_phrase
):
    scores = pd.Series({"armse": armse, "pooled_rmse": pooled_rmse})
    baselines = pd.DataFrame({"armse": [1000, 1500], "pooled_rmse": [1200, 1600]})
    comparison = format_baseline_comparison("range", scores, baselines)
    assert expected_phrase in comparison
    assert f"ARMSE is {armse:,} m and its pooled RMSE is {pooled_rmse:,} m" in comparison
    assert "against 1,000 m and 1,200 m" in comparison


def test_info_shows_the_pooled_rmse_of_a_version_1_model(run_cli):
    model = dc.open_model(VERSION_1_DIRECTORY / "model.zarr").sel(target="range")
    pooled_rmse = float(np.sqrt(((model.held_out - model.truth) ** 2).mean()))
    stdout = run_cli("info", VERSION_1_DIRECTORY / "model.zarr").stdout
    assert f"pooled RMSE is {pooled_rmse:,.0f} m, against an ARMSE of" in stdout
    scores = dc.scores_table(dc.open_model(VERSION_1_DIRECTORY / "model.zarr")).dropna()
    assert set(zip(scores.predictor, scores.split, strict=True)) == {("model", "grouped")}


def test_unlabelled_and_unnamed_clicks_count_as_no_whale(clicks):
    clicks = clicks.sel(hydrophone="H1")
    clicks = clicks.assign(whale=clicks.whale.where(clicks.whale != "W1"))
    labels = {name: clicks[name].where(clicks.whale != "W2") for name in LABEL_TARGETS}
    assert summarize_clicks(clicks.assign(labels)).Whales.tolist() == ["6"]


@pytest.mark.parametrize(
    ("modify_clicks", "cause"),
    [
        (lambda clicks: clicks.isel(click=slice(100)), "there are 100 of them"),
        (lambda clicks: clicks.assign(waveform=-clicks.waveform), "waveforms differ"),
        (lambda clicks: clicks.assign(range=clicks.range + 1), "labels"),
        (lambda clicks: clicks.drop_vars("azimuth"), "labels"),
    ],
)
def test_report_rejects_other_clicks(model, clicks, modify_clicks, cause):
    with pytest.raises(dc.InputError, match=f"not those that the model was trained on.*{cause}"):
        dc.model_report(model, modify_clicks(clicks))


def test_training_clicks_match_as_a_copy_and_as_several_stores(model, clicks, tmp_path):
    dc.save_clicks(clicks.isel(click=slice(None, None, -1)).compute(), tmp_path / "copy.zarr")
    copy = xr.open_zarr(tmp_path / "copy.zarr", consolidated=False)
    for surveys in copy, [clicks.sel(hydrophone=name) for name in ("H2", "H3", "H1")]:
        assert match_training_clicks(model, surveys).sizes["click"] == clicks.sizes["click"]


def test_version_1_model_is_matched_by_its_per_click_variables():
    model = dc.open_model(VERSION_1_DIRECTORY / "model.zarr")
    variables = {
        target: model.truth.sel(target=target, drop=True) for target in model.target.values
    }
    waveforms = np.zeros((model.sizes["click"], 2000), np.float32)
    clicks = xr.Dataset(variables, attrs={"sample_rate": 48000})
    clicks = clicks.assign(snr=model.snr, waveform=(("click", "sample"), waveforms))
    assert match_training_clicks(model, clicks).sizes["click"] == model.sizes["click"]
    with pytest.raises(dc.InputError, match="not those that the model was trained on"):
        dc.model_report(model, clicks.assign(snr=clicks.snr + 1))
