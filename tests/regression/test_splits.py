import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold

from distcachalot.regression.grouped_folds import ClickOrigins, create_grouped_folds, describe_folds
from distcachalot.regression.splits import create_random_folds

WHALE_CLICK_COUNT = 40


def list_outer_and_inner_splits(folds):
    return [split for outer in folds.splits for split in (outer, *outer.inner)]


def create_dives(starts, duration_seconds=100):
    """Return a table of clicks, with one whale for each of `starts`, heard on two hydrophones."""
    emissions = np.linspace(0, duration_seconds, WHALE_CLICK_COUNT // 2)
    tables = [
        pd.DataFrame({"whale": f"W{index}", "hydrophone": name, "seconds": start + emissions + lag})
        for index, start in enumerate(starts)
        for name, lag in [("H1", 0), ("H2", 2)]
    ]
    return pd.concat(tables, ignore_index=True)


def build_origins(clicks):
    return ClickOrigins.from_columns(len(clicks), **{n: clicks[n].to_numpy() for n in clicks})


def create_folds(clicks):
    return create_grouped_folds(build_origins(clicks))


def assert_disjoint(folds, values, splits=None):
    for split in splits or list_outer_and_inner_splits(folds):
        train, test = (set(values.iloc[folds.get_rows(c)]) for c in (split.train, split.test))
        assert train & test <= {""}


def assert_not_simultaneous(folds, clicks):
    """Assert that no whale of a test set clicks within the span of one of its training set."""
    spans = clicks.assign(fold=folds.get_test_fold_ids()).query("fold >= 0").groupby("whale")
    start, end = spans.seconds.min().to_numpy(), spans.seconds.max().to_numpy()
    fold = spans.fold.first().to_numpy()
    is_overlap = (start[:, None] <= end) & (start <= end[:, None])
    assert (fold[:, None] == fold)[is_overlap].all()


@settings(max_examples=25)
@given(st.lists(st.integers(0, 3000), min_size=1, max_size=25), st.integers(0, 99))
def test_related_clicks_are_never_on_both_sides(starts, seed):
    clicks = create_dives(starts)
    is_blank = np.random.default_rng(seed).random(len(clicks)) < 0.2 * (seed % 2)
    folds = create_folds(clicks.assign(whale=clicks.whale.mask(is_blank, "")))
    if folds.grouping == "whale":
        assert_disjoint(folds, clicks.whale.mask(is_blank, ""))
        assert_not_simultaneous(folds, clicks.assign(whale=clicks.whale.mask(is_blank)))
        return
    seconds = clicks.seconds.to_numpy()
    for split in folds.splits:
        train, test = seconds[folds.get_rows(split.train)], seconds[folds.get_rows(split.test)]
        assert np.abs(train[:, None] - test).min() > 2  # the lag between the hydrophones


@settings(max_examples=20)
@given(st.integers(2, 12), st.integers(1, 8), st.booleans(), st.integers(0, 99))
def test_groups_are_never_split(group_count, whale_count, is_interleaved, seed):
    clicks = create_dives(200 * np.arange(whale_count))
    ranks = np.random.default_rng(seed).permutation(len(clicks))
    if not is_interleaved:
        ranks = clicks.seconds.rank(method="first").to_numpy(int) - 1
    clicks["group"] = (ranks * group_count // len(clicks)).astype(np.uint8)
    folds = create_folds(clicks)
    assert folds.grouping == "group"
    assert_disjoint(folds, clicks.group, folds.splits)
    fold_counts = clicks.assign(fold=folds.get_test_fold_ids()).query("fold >= 0").groupby("whale")
    is_whale_split = (fold_counts.fold.nunique() > 1).any()
    assert ("Some whales are in both" in describe_folds(folds, build_origins(clicks))) == (
        is_whale_split
    )


def test_groups_at_the_same_time_are_described_as_optimistic():
    clicks = create_dives([0, 0, 0]).rename(columns={"whale": "group"})
    assert "from the same time" in describe_folds(create_folds(clicks), build_origins(clicks))


def test_groups_of_one_whale_stay_together_if_there_are_three_whales():
    clicks = create_dives([0, 200, 400])
    clicks["group"] = clicks.seconds // 50
    assert_disjoint(create_folds(clicks), clicks.whale)


def test_names_that_differ_by_hydrophone_give_the_same_folds():
    clicks = create_dives(105 * np.arange(12))
    renamed = clicks.assign(whale=clicks.whale.str[::-1] + clicks.hydrophone)
    assert create_folds(renamed).cells.tolist() == create_folds(clicks).cells.tolist()


def test_whales_that_alternate_are_held_out():
    clicks = create_dives(105 * np.arange(9))
    clicks["whale"] = clicks.index // WHALE_CLICK_COUNT % 3
    assert create_folds(clicks).grouping == "whale"


@pytest.mark.parametrize(("whale_count", "step_seconds"), [(5, 80), (12, 80), (30, 40), (200, 30)])
def test_chain_of_overlapping_whales_is_cut_by_omitting_whole_whales(whale_count, step_seconds):
    clicks = create_dives(step_seconds * np.arange(whale_count))
    folds = create_folds(clicks)
    assert folds.grouping == "whale"
    assert_not_simultaneous(folds, clicks)
    assert (clicks.assign(cell=folds.cells).groupby("whale").cell.nunique() == 1).all()
    omitted_count = np.count_nonzero(folds.get_test_fold_ids() < 0)
    assert 0 < omitted_count <= len(clicks) * (0.4 if whale_count == 5 else 0.25)
    assert f"{omitted_count:,} of {len(clicks):,}" in describe_folds(folds, build_origins(clicks))


def test_simultaneous_whales_are_not_held_out_from_each_other():
    assert create_folds(create_dives([0, 5, 10, 15])).grouping == "time"


@pytest.mark.parametrize("blank", ["", " ", None, np.nan, "nan"])
def test_blank_name_is_not_a_third_whale(blank):
    clicks = create_dives([0, 110, 220]).astype({"whale": object})
    clicks.loc[clicks.whale == "W2", "whale"] = blank
    assert create_folds(clicks).grouping == "time"


def test_unnamed_clicks_join_the_whale_of_their_time_or_no_fold():
    clicks = create_dives([0, 110, 220, 330])
    is_blank = (clicks.hydrophone == "H2") | (clicks.whale == "W3")
    folds = create_folds(clicks.assign(whale=clicks.whale.mask(is_blank, "")))
    assert folds.grouping == "whale"
    assert_disjoint(folds, clicks.whale)
    is_tested = folds.get_test_fold_ids() >= 0
    assert not is_tested[clicks.whale == "W3"].any()
    assert is_tested[clicks.whale != "W3"].mean() > 0.95


@pytest.mark.parametrize(
    ("starts", "expected_grouping", "expected_fold_count"),
    [
        ([0, 1000, 2000], "encounter", 3),
        ([0, 1000, 9000, 10_000, 20_000, 21_000], "encounter", 3),
        ([0, 1000], "time", 10),
        ([0, 200, 400], "time", 10),
    ],
)
def test_unnamed_clicks_are_split_at_long_silences(starts, expected_grouping, expected_fold_count):
    folds = create_folds(create_dives(starts).drop(columns="whale"))
    assert folds.grouping == expected_grouping
    assert len(folds.splits) == expected_fold_count


def test_clicks_without_times_are_in_no_time_block():
    clicks = create_dives([0, 110]).drop(columns="whale")
    clicks["seconds"] = clicks.seconds.where(clicks.hydrophone == "H1")
    folds = create_folds(clicks)
    assert folds.grouping == "time"
    assert (folds.get_test_fold_ids()[clicks.hydrophone == "H2"] == -1).all()


def test_blocks_of_consecutive_clicks_span_the_hydrophones():
    cells = create_folds(pd.DataFrame({"hydrophone": np.repeat(["H1", "H2"], 50)})).cells
    assert cells[:50].tolist() == cells[50:].tolist()


@given(st.integers(3, 40), st.integers(0, 99))
def test_training_and_test_whales_are_disjoint(whale_count, seed):
    rng = np.random.default_rng(seed)
    whale_ids = np.r_[np.arange(whale_count), rng.integers(whale_count, size=200)]
    folds = create_grouped_folds(ClickOrigins.from_columns(len(whale_ids), whale=whale_ids))
    assert len(folds.splits) == min(whale_count, 10)
    assert sorted(np.concatenate(folds.get_test_rows())) == list(range(len(whale_ids)))
    for split in list_outer_and_inner_splits(folds):
        train_whales = set(whale_ids[folds.get_rows(split.train)])
        test_whales = set(whale_ids[folds.get_rows(split.test)])
        assert train_whales.isdisjoint(test_whales)
    for split in folds.splits:
        assert all({*inner.train, *inner.test} == set(split.train) for inner in split.inner)


def test_single_whale_is_split_into_time_blocks_with_gaps():
    times = np.random.default_rng(0).uniform(0, 1500, 3000)
    folds = create_grouped_folds(
        ClickOrigins.from_columns(3000, whale=np.zeros(3000), seconds=times)
    )
    assert folds.grouping == "time"
    for split in list_outer_and_inner_splits(folds):
        train_times = times[folds.get_rows(split.train)]
        test_times = times[folds.get_rows(split.test)]
        assert np.abs(train_times[:, None] - test_times).min() >= 10


def test_random_folds_hold_out_30_percent_ten_times():
    folds = create_random_folds(1000, 0)
    assert [len(test_rows) for test_rows in folds.get_test_rows()] == [300] * 10


def test_folds_of_equal_groups_without_times_match_scikit_learn_in_any_order():
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(36).astype(str), 5))
    folds = create_grouped_folds(ClickOrigins.from_columns(len(groups), group=groups))
    expected_rows = [rows.tolist() for _, rows in GroupKFold(10).split(groups, groups=groups)]
    assert [rows.tolist() for rows in folds.get_test_rows()] == expected_rows
