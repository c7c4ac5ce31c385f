"""Cross-validation scores as a table."""

import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.io.migrations import migrate_scores


def scores_table(validation: xr.Dataset) -> pd.DataFrame:
    """Convert cross-validation scores to the table in ``scores.csv``.

    Parameters
    ----------
    validation : xarray.Dataset
        Result of `cross_validate`, or a model.

    Returns
    -------
    pandas.DataFrame
        Columns target, predictor, split, hydrophone, armse and pooled_rmse. For the hydrophone
        "all", armse is the mean over the hydrophones, and pooled_rmse is over all clicks. A model
        from release 0.1.0 has pooled_rmse only for the predictor "model" with grouped folds.
    """
    schema.VALIDATION.check_dataset(validation)
    scores = migrate_scores(validation)[["armse", "pooled_rmse"]]
    table = scores.to_dataframe(list(scores.armse.dims)).dropna(subset="armse").reset_index()
    return table.rename(columns={"scored_hydrophone": "hydrophone"})
