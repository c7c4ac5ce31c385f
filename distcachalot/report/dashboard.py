"""The page on Dask's dashboard that shows a run's progress. A run continues if the page fails."""

import time
from html import escape
from typing import Any, TypedDict

import numpy as np
from distributed import Client, Scheduler

from distcachalot._compat.dashboard import mount_page
from distcachalot.execution.progress import ProgressEvent, logger
from distcachalot.report.atom_grid import MAX_GRID_ATOM_COUNT, compute_atom_grid

ROUTE = "/distcachalot"
_METADATA_KEY = "distcachalot"
_REFRESH_INTERVAL_SECONDS = 0.5
_LINE_COLOR = "#0072B2"
_STYLESHEET = """<style>
table { border-collapse: collapse; font: 14px system-ui, sans-serif; }
h2 { font: 600 16px system-ui, sans-serif; }
td, th { padding: 3px 18px 3px 0; text-align: left; }
progress { width: 280px; }
</style>"""


class StageState(TypedDict):
    completed: float
    total: float
    unit: str
    rate_text: str


_ScoreTable = dict[str, dict[str, list[float]]]  # ARMSE and pooled RMSE, by predictor and target


class DashboardState(TypedDict):
    """The data of the page. It is sent with msgpack, so it contains only built-in types."""

    stages: dict[str, StageState]  # by stage name
    objectives: list[float]  # of each minibatch
    atom_waveforms: list[list[float]]  # (atom, sample)
    grouped_scores: _ScoreTable


class DashboardPublisher:
    """Progress observer that stores the `DashboardState` in the scheduler's metadata.

    `is_mounted` is False if the page could not be mounted or updated. Events are then ignored.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._last_sent_at = 0.0
        self._state = DashboardState(stages={}, objectives=[], atom_waveforms=[], grouped_scores={})
        self.is_mounted = False
        try:
            mount_page(client, ROUTE, _build_document)
            self.is_mounted = True
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            logger.warning(f"Continuing without the dashboard page {ROUTE}. {cause}")

    def __call__(self, event: ProgressEvent) -> None:
        is_due = time.monotonic() - self._last_sent_at >= _REFRESH_INTERVAL_SECONDS
        if not self.is_mounted or not (is_due or event.is_finished):
            return
        self._last_sent_at = time.monotonic()
        self._update_state(event)
        try:
            self._client.set_metadata(_METADATA_KEY, self._state)
        except Exception:
            self.is_mounted = False

    def _update_state(self, event: ProgressEvent) -> None:
        self._state["stages"][event.name] = StageState(
            completed=float(event.completed),
            total=float(event.total),
            unit=event.unit,
            rate_text=event.format_rate(),
        )
        if event.learning:
            atoms = event.learning.atoms[:MAX_GRID_ATOM_COUNT]
            waveforms = np.einsum("kc,cp->kp", atoms, event.learning.pca_axes)
            self._state["atom_waveforms"] = waveforms.round(3).tolist()
            self._state["objectives"] = [float(value) for value in event.learning.objectives]
        if event.scores:
            grouped_scores: _ScoreTable = {}
            for score in event.scores:
                if score.split == "grouped":
                    scores_by_target = grouped_scores.setdefault(score.predictor, {})
                    scores_by_target[score.target] = [score.armse, score.pooled_rmse]
            self._state["grouped_scores"] = grouped_scores


def _build_document(scheduler: Scheduler, document: Any) -> None:
    """Add the page's widgets to the Bokeh `document`. This runs on the scheduler."""
    from bokeh.layouts import column, row
    from bokeh.models import ColumnDataSource
    from bokeh.models.widgets.markups import Div
    from bokeh.plotting import figure

    stage_table = Div(width=1000)
    score_table = Div(width=1000)
    plot_options: dict[str, Any] = {"width": 500, "height": 320, "toolbar_location": None}
    objective_source = ColumnDataSource({"x": [], "y": []})
    objective_plot = figure(title="Lasso objective", x_axis_label="Minibatch", **plot_options)
    objective_plot.line("x", "y", source=objective_source, line_width=2, color=_LINE_COLOR)
    atom_source = ColumnDataSource({"xs": [], "ys": []})
    atom_plot = figure(title="Atoms", **plot_options)
    atom_plot.multi_line("xs", "ys", source=atom_source, color=_LINE_COLOR)
    atom_plot.axis.visible = False
    atom_plot.grid.visible = False

    def refresh_widgets() -> None:
        state: DashboardState | None = scheduler.get_metadata([_METADATA_KEY], None)
        if not state:
            return
        stage_table.text = _render_stage_table(state["stages"], len(scheduler.workers))
        score_table.text = _render_score_table(state["grouped_scores"])
        objectives = list(state["objectives"])
        objective_source.data = {"x": list(range(1, len(objectives) + 1)), "y": objectives}
        x_coordinates, y_coordinates = compute_atom_grid(state["atom_waveforms"])
        atom_source.data = {"xs": x_coordinates, "ys": y_coordinates}

    refresh_widgets()
    document.title = "distcachalot"
    document.add_root(column(stage_table, row(objective_plot, atom_plot), score_table, margin=20))
    document.add_periodic_callback(refresh_widgets, int(1000 * _REFRESH_INTERVAL_SECONDS))


def _render_stage_table(stages: dict[str, StageState], worker_count: int) -> str:
    rows = [
        f"<th>{escape(name)}</th>"
        f"<td><progress value='{stage['completed']}' max='{stage['total'] or 1}'></progress></td>"
        f"<td>{stage['completed']:,.0f} of {stage['total']:,.0f} {escape(stage['unit'])}</td>"
        f"<td>{escape(stage['rate_text'])}</td>"
        for name, stage in stages.items()
    ]
    return _render_table(f"distcachalot, on {worker_count} workers", rows)


def _render_score_table(grouped_scores: _ScoreTable) -> str:
    if not grouped_scores:
        return ""
    targets = list(next(iter(grouped_scores.values())))  # the same for every predictor
    rows = [_render_cells(["", *targets])]
    for predictor, scores_by_target in grouped_scores.items():
        score_texts = ["{:.4g} / {:.4g}".format(*scores_by_target[target]) for target in targets]
        rows.append(_render_cells([predictor, *score_texts]))
    return _render_table("Grouped ARMSE / pooled RMSE", rows)


def _render_cells(texts: list[str]) -> str:
    return "".join(f"<td>{escape(text)}</td>" for text in texts)


def _render_table(heading: str, rows: list[str]) -> str:
    body = "".join(f"<tr>{cells}</tr>" for cells in rows)
    return f"{_STYLESHEET}<h2>{heading}</h2><table>{body}</table>"
