"""Runs a function and an array through submitit, and prints their results."""

import submitit


def power(base: int) -> str:
    return f"{base ** 2} from {submitit.JobEnvironment().job_id}"


executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters(timeout_min=5, mem_gb=1, slurm_array_parallelism=2)
jobs = [executor.submit(power, 7), *executor.map_array(power, [2, 3])]

print(executor.cluster)
for job in jobs:
    print(job.result())
