#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=2 -J flow
both='echo out$SLURM_PROCID; echo err$SLURM_PROCID >&2'
mkdir files
cd files
srun -o together.txt bash -c "$both"
srun -o node.%n bash -c 'echo stale'
srun -o node.%n -e errors.%2t bash -c "$both"
srun -o %N.%s.%x bash -c "$both"
srun --open-mode=append -o node.%n echo again
srun -l -o 'labelled%%.%t' -n 2 printf 'a\nb\n'
srun -n 1 -o '%J.%A.%a' echo ids
mv "$SLURM_JOB_ID".6."$SLURM_JOB_ID".4294967294 ids
srun -o none echo lost
srun -o 2 bash -c 'echo only$SLURM_PROCID'
mkdir inner
srun -n 2 -D inner -o own.%t bash -c 'basename $PWD'
srun -n 1 -D inner -o shared echo here
find . -type f | while read file; do echo "$file:" $(sort "$file"); done
