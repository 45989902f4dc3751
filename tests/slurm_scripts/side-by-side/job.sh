#!/bin/bash
#SBATCH -N 1 -n 1 -c 4
# Each step waits for the other, so both must run at once.
meet='touch $1; until [ -e $2 ]; do sleep 0.05; done; echo "$1 has $SLURM_CPUS_PER_TASK"'
srun -n 1 -c 2 --exact bash -c "$meet" - left right &
srun -n 1 -c 2 --exact bash -c "$meet" - right left &
wait

# These two do not fit at once.
alone='mkdir lock && sleep 0.3 && rmdir lock && echo alone'
srun -n 1 -c 3 --exact bash -c "$alone" &
srun -n 1 -c 3 --exact bash -c "$alone" &
wait
