#!/usr/bin/env bash
#SBATCH --job-name=distcachalot
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=12:00:00
#SBATCH --output=distcachalot-%j.log
#
# Run one command and its scheduler as a job, which submits further jobs for the workers:
#
#   sbatch job.sbatch train clicks.zarr -o run --workers 32
#
# Submit it from a directory that all nodes can access and that contains slurm.yaml, with
# distcachalot on the PATH. If the job reaches its time limit, submit it again to resume.
set -euo pipefail
exec distcachalot "$@" --cluster slurm --cluster-config slurm.yaml
