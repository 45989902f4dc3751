#!/bin/bash
#SBATCH -N 2
#SBATCH --exclusive
echo "$SLURM_CPUS_ON_NODE $SLURM_JOB_CPUS_PER_NODE $SLURM_TASKS_PER_NODE"
srun -l printenv SLURMD_NODENAME
srun -n 8 -l printenv SLURMD_NODENAME
srun --ntasks-per-node=2 -c 2 -l printenv SLURM_CPUS_PER_TASK
