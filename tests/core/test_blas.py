from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from distcachalot.core.blas import limit_blas_threads


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    # Set from a thread that exits: while it is alive, threadpoolctl ignores other threads.
    with ThreadPoolExecutor(1) as executor:
        limiter = executor.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as executor:
        executor.submit(limiter.restore_original_limits).result()


@pytest.mark.usefixtures("two_blas_threads")
def test_thread_count_is_restored_after_last_of_overlapping_limits():
    assert get_blas_thread_counts() == {2}
    worker_limit = limit_blas_threads()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(worker_limit.__enter__).result()
        assert get_blas_thread_counts() == {1}
        with limit_blas_threads():
            executor.submit(worker_limit.__exit__, None, None, None).result()
            assert get_blas_thread_counts() == {1}
        assert get_blas_thread_counts() == {2}


@pytest.mark.usefixtures("two_blas_threads")
def test_limit_applies_in_worker_after_overlapping_limits():
    worker_limit = limit_blas_threads()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(worker_limit.__enter__).result()
        with limit_blas_threads():
            executor.submit(worker_limit.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == {2}
        get_limited_thread_counts = limit_blas_threads()(get_blas_thread_counts)
        assert executor.submit(get_limited_thread_counts).result() == {1}
