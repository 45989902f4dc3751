#!/bin/bash
# A session at Slurm's commands. It runs once on a real Slurm and once on Skep, and must print the
# same on both. Each has the nodes bee1 and bee2, of four cores, in the default partition "batch".

# Prints a command, its output, its errors and its exit code.
show() {
    echo "\$ $1"
    eval "$1" >out 2>errors </dev/null
    local code=$?
    cat out
    sed 's/^/error: /' errors
    echo "exit code $code"
}

# Keeps the named pairs of what "scontrol show" prints.
pairs() { tr ' ' '\n' | grep -E "^($1)="; }

# The real Slurm here has no database, only a file of the jobs that have ended.
sacct() { command sacct ${SACCT_SOURCE:+"$SACCT_SOURCE"} "$@"; }

until_state() { until [[ $(squeue -h -t all -j "$1" -o %t) == "$2" ]]; do sleep 0.05; done; }

printf '#!/bin/sh\n#SBATCH -J first -t 9 -w bee1\necho "$SLURM_JOB_NAME $SIZE $*"\n' >job.sh
show 'SIZE=7 sbatch -t 5 job.sh a -n 2'
until_state 1 CD
show 'sbatch -W --parsable -t 5 -w bee1 -o slurm-1.out --open-mode=append --wrap "echo more; exit 3"'
show 'sacct -X -o JobID,JobName%-4,State%6,ExitCode,NodeList,NNodes,Partition'
show 'sacct -X -n -P -j 2 --format=JobIdRaw,State'
show 'sacct -X -p --format=jobid,state'
for mistake in '-o bogus' '-j x' '-S bogus' '-s bogus' "-nu root -o Account%256 '|' tail -1 2>/dev/null"; do
    show "sacct $mistake"
done

show 'sbatch -t 10 -J runner -n 2 -w bee1 --comment hi --wrap "sleep 100"'
until_state 3 R
show 'sbatch -H -t 1-2:03 -N2 --mem=100 --wrap true'
show 'sbatch -t 5 -d afterok:3 --wrap true'
show 'sbatch -Q -t 5 --begin=now+1hour --wrap true'
show 'sbatch --parsable -H --array=1-9%2 -t 5 -J a_long_job_name --wrap true'

show 'squeue -t PD -S i'
show 'squeue -l -t pending -j 4 | tail -n +2'
show 'squeue -t all -S i -o "%i|%j|%t|%T|%r|%R|%D|%C|%l|%m|%N|%B|%k|%E|%F|%K|%P|%u"'
show 'squeue -O JobArrayID,StateCompact:.3,Reason:30,NumTasks: -S -i --me'
show 'squeue -r -h -j 7_2,7_3 -o "ab%5ix %.3j"'
show 'squeue --noheader -o "%i %t" -u root -n runner -p batch'
for line in '-j 999' '-j 998,999' '-j 1' '-j x' '-t bogus' --bogus '-j3 -o "%i %! %j"' '-j3 -O jobid,bogus'; do
    show "squeue $line"
done

for line in '' -N -s '-l | tail -n +2' '-o %P' '-t idle' '-o "%N %c %C %F %T"' '-o "%P %!"' '-O nodelist,bogus'; do
    show "sinfo $line"
done

show 'scontrol show job 3 | pairs "JobId|JobName|JobState|Reason|TimeLimit|NodeList|NumCPUs|Comment"'
show 'scontrol -o show job 2 | pairs "JobState|Reason|ExitCode|Partition|BatchHost|StdIn"'
show 'scontrol show node bee1 | pairs "NodeName|CPUAlloc|CPUTot|State|Partitions"'
show 'scontrol show partition batch | pairs "PartitionName|Default|MaxTime|Nodes|TotalCPUs"'
show 'scontrol show config | grep MinJobAge'
show 'scontrol uhold 6; scontrol update JobId=6 TimeLimit=20 JobName=new; squeue -hj6 -o "%r %l %j"'
show 'scontrol release 6; scontrol update JobId=3 TimeLimit=+5; squeue -hj3 -o %l'
for line in 'show job 999' 'show job x' 'show node nope' 'show partition nope' 'show bogus' bogus hold \
    'hold 999' 'hold 1' 'release 5' 'requeue 999' 'requeue 4' 'update JobId=4 TimeLimit=x' \
    'update JobId=4 Bogus=x' 'show hostnames "n[08-10],m"' 'show hostlistsorted n2,n1,n3,m,n09'; do
    show "scontrol $line"
done

for line in 999 '-v 999' 1 x '' '-s USR1 999' '-s BOGUS 3' '-t bogus' '-n other 3' '7_[2-3] 7_7'; do
    show "scancel $line"
done
show 'squeue -h -j 3,7 -S i -o "%i %t"'
show 'scancel -t PENDING -u root; squeue -h -o %i'

: >empty
echo true >plain
for line in absent empty plain '--wrap true job.sh' '-p nope job.sh' '-t x job.sh' '-n x job.sh' \
    '--mem=x job.sh' '--bogus job.sh' -J; do
    show "sbatch $line"
done
show '(mkdir gone; cd gone; rmdir ../gone; sbatch --wrap true)'
show 'salloc -p nope true'
show 'srun -p nope true'
show 'srun'
show 'echo typed | srun -Q -t 1 -n2 -l cat | sort'
show 'srun -Q -t 1 -w bee2 sh -c "echo \$SLURM_JOB_NAME; exit 3"'

scancel --me
until_state 3 CA
