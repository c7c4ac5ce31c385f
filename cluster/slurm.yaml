# Resources of one SLURM job of workers. Use it with: --cluster slurm --cluster-config slurm.yaml
# The keys of dask-jobqueue's SLURM configuration are accepted. Values need no quotes.
jobqueue:
  slurm:
    cores: 1              # single-threaded workers per job
    memory: 4 GB          # per job; 4 GB per core is sufficient for 16,384 features
    walltime: "01:00:00"  # workers exit shortly before this limit, and new jobs replace them
    # queue: normal
    # account: whales
    # interface: ib0      # network interface through which the workers connect to the scheduler
    log-directory: slurm-logs
