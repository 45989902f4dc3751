#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=2
show='read word; echo "$1 $SLURM_PROCID [$word]"'
echo piped | srun bash -c "$show" - all
echo piped | srun -i 2 bash -c "$show" - one
echo piped | srun --input=none bash -c "$show" - none
echo shared > in.txt
srun -i in.txt bash -c "$show" - file
