#!/bin/bash
#SBATCH -N 2 --ntasks-per-node=3
cat > tasks.conf <<'END'
# Each line has tasks, and then their command.
0    echo first 'of  all' "quoted"
2-3  echo middle %t %o
*    echo rest %t
END
srun -l --multi-prog tasks.conf extra
