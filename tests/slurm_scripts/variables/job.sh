#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=3
show() {
    echo "$1 step=$SLURM_STEP_ID task=$SLURM_PROCID/$SLURM_NTASKS/$SLURM_STEP_NUM_TASKS local=$SLURM_LOCALID" \
        "node=$SLURMD_NODENAME:$SLURM_NODEID/$SLURM_NNODES/$SLURM_STEP_NUM_NODES/$SLURM_JOB_NUM_NODES" \
        "$SLURM_STEP_TASKS_PER_NODE $SLURM_TASKS_PER_NODE $SLURM_GTIDS" \
        $(scontrol show hostnames "$SLURM_STEP_NODELIST") / $(scontrol show hostnames "$SLURM_JOB_NODELIST") \
        / $(scontrol show hostnames "$SLURM_NODELIST")
}
export -f show
srun -n 2 bash -c 'show a'
srun -n 3 bash -c 'show b'
srun -N 1 -n 2 bash -c 'show c'
srun -n 1 -N 1 -w bee2 bash -c 'show d'
srun -n 1 -N 1 -r 1 bash -c 'show e'
srun -n 1 -N 1 -x bee1 bash -c 'show f'
srun -n 2 --tasks-per-node=1 bash -c 'show g'

export KEPT=yes OTHER=yes
unset TMPDIR LANG
srun -n 2 bash -c 'echo "h ${TMPDIR-/tmp} ${LANG-unset} $KEPT"'
srun -n 2 --export=KEPT,NEW=1 /bin/bash -c 'echo "i $KEPT ${OTHER-unset} $NEW"'
srun -n 2 --export=ALL,KEPT=no bash -c 'echo "j $KEPT $OTHER"'
