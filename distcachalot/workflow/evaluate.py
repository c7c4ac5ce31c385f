"""The `evaluate` command."""

from collections.abc import Sequence

from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.fingerprints import (
    compute_evaluation_fingerprint,
    compute_locate_fingerprint,
)
from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.errors import InputError
from distcachalot.execution.progress import logger
from distcachalot.io.sites import read_optional_site
from distcachalot.io.table_writing import encode_table
from distcachalot.report.evaluation_plots import summarize_evaluation
from distcachalot.report.page import render_evaluation_report
from distcachalot.settings import ClusterSettings, MultipathSettings, SourceSettings
from distcachalot.stages.evaluate import evaluate
from distcachalot.stages.open_model import open_model
from distcachalot.workflow.click_sources import open_clicks_on_cluster, open_store_source
from distcachalot.workflow.messages import NO_SITE_HINT

_FILE_NAMES = ("evaluation.csv", "report.html")


def run_evaluate(
    runs: Sequence[str],
    store: str,
    output: str,
    hydrophones: str | None,
    sound_speed: str,
    settings: MultipathSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> None:
    if not runs:
        raise InputError("At least one run is required.")
    models = {run: open_model(run) for run in runs}
    source = open_store_source([store], SourceSettings())
    site = read_optional_site(hydrophones, source.hydrophone_names, sound_speed, settings)
    fingerprint = compute_evaluation_fingerprint(
        {run: compute_locate_fingerprint(source.fingerprint, models[run], site) for run in models},
        source.clicks,
    )
    with lock_output(output) as path:
        if path.is_file():
            raise InputError(f"The output {path} is a file, not a directory.")
        files = FileOutput(path / ".evaluate.json", _FILE_NAMES, fingerprint)
        inputs = [*source.input_paths, *filter(None, [hydrophones, sound_speed])]
        if check_overwrite(files, overwrite, inputs):
            for note in files.read_details()["notes"]:
                logger.warning(note)
        else:
            with open_clicks_on_cluster(source, path, cluster_settings) as (clicks, cache_path):
                table = evaluate(
                    models,
                    clicks,
                    hydrophones,
                    settings,
                    sound_speed=sound_speed,
                    work_store=cache_path,
                )
                report = render_evaluation_report(table, models, clicks)
                details = {"summary": summarize_evaluation(table).to_string(), **table.attrs}
                files.write_files([encode_table(table.round(4)), report.encode()], details)
        print(files.read_details()["summary"])
    print(f"\nevaluation.csv and report.html: {output}")
    if not site:
        print(NO_SITE_HINT)
