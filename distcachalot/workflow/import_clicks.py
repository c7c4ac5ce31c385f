"""The `import` command."""

from typing import Any

from distcachalot.caching.locks import lock_output
from distcachalot.core.variables import LABEL_VARIABLES
from distcachalot.io.click_import import import_clicks
from distcachalot.stages.save_clicks import save_clicks
from distcachalot.workflow.messages import format_click_count


def run_import(file: str, output: str, overwrite: bool, **import_options: Any) -> None:
    with lock_output(output):
        clicks = save_clicks(import_clicks(file, **import_options), output, overwrite=overwrite)
    labels = [name for name in (*LABEL_VARIABLES, "group", "time") if name in clicks.variables]
    print(
        f"{format_click_count(clicks)} of {clicks.sizes['sample']:,} samples in {output}, "
        f"with {', '.join(labels) or 'no labels'}."
    )
