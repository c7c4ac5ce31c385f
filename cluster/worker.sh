#!/usr/bin/env bash
# Start workers on this machine, by default one per core.
#
#   worker.sh TLS_DIRECTORY tls://HOST:8786 [WORKER_COUNT [DASK_WORKER_OPTION...]]
set -euo pipefail
tls_directory=${1:?missing TLS_DIRECTORY}
scheduler_address=${2:?give the address of the scheduler}
worker_count=${3:--1}  # -1 is one per core; nproc would ignore a CPU quota and obey OMP_NUM_THREADS
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
# By default freed memory is released at once, so every task page-faults its arrays in again.
export DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_=134217728
export MALLOC_MMAP_THRESHOLD_=33554432
exec dask worker "$scheduler_address" --protocol tls --nworkers "$worker_count" --nthreads 1 \
    --no-dashboard --dashboard-address 127.0.0.1:0 \
    --preload distcachalot.workflow.tls_errors --preload-nanny distcachalot.workflow.tls_errors \
    --tls-ca-file "$tls_directory/ca.pem" \
    --tls-cert "$tls_directory/cert.pem" --tls-key "$tls_directory/key.pem" "${@:4}"
