#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=2
srun bash -c 'case $SLURM_PROCID in 1) exit 3 ;; 2) exit 5 ;; esac; sleep 1; echo "task $SLURM_PROCID"'
echo "highest code $?"
srun -K bash -c '[ $SLURM_PROCID = 3 ] && exit 1; sleep 60 && echo survived'
[ $? != 0 ] && echo killed
srun -n 2 bash -c '[ $SLURM_PROCID = 1 ] && kill -SEGV $$; sleep 1; echo unharmed'
echo "signal $?"
srun true
