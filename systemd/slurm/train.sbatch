#!/bin/bash
#SBATCH --job-name train
#SBATCH --nodes 2
#SBATCH --ntasks-per-node 1
#
# A PyTorch job with one task for each rank, which can be captured while it runs:
#   sbatch train.sbatch python train.py
#   profd-srun capture JOB_ID traces
#   profctl diagnose traces
# Add your partition, GPUs and time limit above. profd-srun and profctl must be in PATH.
set -euo pipefail

MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)}
export MASTER_ADDR MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}

# shellcheck disable=SC2016  # each task expands its own
exec profd-srun run -- bash -c \
	'RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS LOCAL_RANK=$SLURM_LOCALID exec "$@"' task "$@"
