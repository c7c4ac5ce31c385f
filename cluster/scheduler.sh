#!/usr/bin/env bash
# Start a scheduler that accepts only peers with the cluster's certificates.
#
#   scheduler.sh TLS_DIRECTORY HOST [PORT]
#
# HOST is this machine's name or address on the workers' network. The dashboard has no
# authentication, so it listens only on loopback. Forward it with `ssh -L 8787:127.0.0.1:8787`.
set -euo pipefail
tls_directory=${1:?missing TLS_DIRECTORY, from: distcachalot certificates TLS_DIRECTORY}
host=${2:?give the host name}
port=${3:-8786}
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
exec dask scheduler --protocol tls --host "$host" --port "$port" \
    --preload distcachalot.workflow.tls_errors \
    --dashboard-address "127.0.0.1:${DASHBOARD_PORT:-8787}" \
    --tls-ca-file "$tls_directory/ca.pem" \
    --tls-cert "$tls_directory/cert.pem" --tls-key "$tls_directory/key.pem"
