#!/usr/bin/env bash
# Checks the nodes that Slurm gives it against the baseline "healthy", and books tomorrow's run.
# Record that baseline once, on nodes that you trust:
#   srun --nodes 4 --ntasks-per-node 8 --gpus-per-node 8 -c 8 meshwright regress standard --label healthy
#SBATCH --job-name=meshwright-nightly
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=00:20:00
#SBATCH --mail-type=FAIL
set -euo pipefail

# A job that Slurm has requeued keeps the verdicts that it had reached.
resume=()
if ((${SLURM_RESTART_COUNT:-0} > 0)); then
  resume=(--resume)
else
  sbatch --begin=02:00 "$0"
fi
srun -c "$SLURM_CPUS_PER_TASK" meshwright regress standard --baseline healthy "${resume[@]}" \
  --html "report-$(date +%F).html" --junit verdicts.xml
