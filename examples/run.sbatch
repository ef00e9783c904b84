#!/bin/bash
#SBATCH --job-name=meshwright
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=10
# An all-reduce sweep over all GPUs of the allocation: `sbatch run.sbatch`. srun starts one rank a GPU, and the ranks
# find each other through Slurm's variables. Rank 0 prints the result and stores the run.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" meshwright run op=all_reduce bytes=8..1GiB "ranks=$SLURM_NTASKS" \
  cluster=dgx-h100 --backend cuda --check --label "slurm-$SLURM_JOB_ID"
