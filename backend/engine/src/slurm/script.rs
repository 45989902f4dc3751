//! The options and the script with which a job's workers are submitted to Slurm. Nothing that a
//! user has written goes into either, apart from the model of a GPU, which has been checked.

use std::path::Path;

use skep_model::{AllocationRequest, JobId};

use crate::settings::Settings;

/// An allocation has this long beyond its job's time limit, for its workers to start and to move files.
const ALLOWANCE_S: u32 = 120;

/// Asks for the job's memory, and for enough on its first node to build it there.
fn memory_option(request: &AllocationRequest, build_memory_mb: u64) -> Option<String> {
    /// Slurm fills a job's first node first, so that is taken to get this many cores.
    const FIRST_NODE_CORES: u64 = 4;

    if request.exclusive {
        return Some("--mem=0".into());
    }
    // A worker keeps a tenth for itself.
    let with_margin = |memory_mb: u64| memory_mb + memory_mb / 8;
    let run_mb = with_margin(request.memory_mb?);
    let build_mb = if request.builds {
        with_margin(build_memory_mb)
    } else {
        0
    };
    if build_mb >= run_mb {
        return Some(format!("--mem={build_mb}M"));
    }

    let cores = u64::from(request.cores());
    let first_node_cores = match request.nodes {
        Some(nodes) => u64::from(request.ranks.div_ceil(nodes) * request.threads),
        None => cores.min(FIRST_NODE_CORES),
    };
    let per_core_mb = run_mb
        .div_ceil(cores)
        .max(build_mb.div_ceil(first_node_cores));
    Some(format!("--mem-per-cpu={per_core_mb}M"))
}

fn gpu_option(request: &AllocationRequest) -> Option<String> {
    let gpus = request.gpus.as_ref()?;
    Some(match (request.gpus_per_task, request.total_gpus) {
        (Some(each), _) => format!("--gpus-per-task={}", gpus.with_count(each)),
        (None, Some(total)) => format!("--gpus={}", gpus.with_count(total)),
        (None, None) => format!("--gres=gpu:{gpus}"),
    })
}

/// The admin's own options come first, so that Skep's win over them.
pub(crate) fn sbatch_options(
    name: &str,
    request: &AllocationRequest,
    settings: &Settings,
) -> Vec<String> {
    let build_s = if request.builds {
        settings.build_time_limit_s.get()
    } else {
        0
    };
    let needed_s = request
        .time_limit_s
        .saturating_add(ALLOWANCE_S)
        .saturating_add(build_s);
    let minutes = needed_s
        .min(request.most_time_s.unwrap_or(u32::MAX))
        .div_ceil(60);

    let mut options = settings.slurm.options.clone();
    options.push(format!("--job-name={name}"));
    for (option, value) in [
        ("partition", &request.partition),
        ("account", &request.account),
        ("qos", &request.qos),
    ] {
        options.extend(value.as_ref().map(|value| format!("--{option}={value}")));
    }
    options.push(format!("--ntasks={}", request.ranks));
    options.push(format!("--cpus-per-task={}", request.threads));
    if let Some(nodes) = request.nodes {
        options.push(format!("--nodes={nodes}"));
        options.push(format!(
            "--ntasks-per-node={}",
            request.ranks.div_ceil(nodes)
        ));
    }
    options.extend(gpu_option(request));
    options.push(format!("--time={minutes}"));
    options.extend(memory_option(
        request,
        settings.build_memory_mb.get().into(),
    ));

    let fixed = [
        "--parsable",
        "--no-requeue",
        "--chdir=/",
        "--output=/dev/null",
        "--export=ALL",
    ];
    options.extend(fixed.map(String::from));
    if request.exclusive {
        options.push("--exclusive".into());
    }
    options
}

/// Returns the script that starts a worker on each node. The nodes may share no disk with the
/// server, so a worker's last words come back as the job's comment. `srun` may report a worker's
/// exit before it passes those on.
///
/// A worker is one task, so the step asks for the job's total of cards in place of those of a task.
/// Slurm then fills in each worker's lists of cards. If it does not, they stay empty, and the worker
/// takes no card that may be another job's.
pub(crate) fn worker_script(skep: &Path, job: JobId, token: &str, settings: &Settings) -> String {
    let quote = |path: &Path| {
        shlex::try_quote(&path.to_string_lossy())
            .unwrap_or_default()
            .into_owned()
    };
    let slurm = &settings.slurm;
    let skep = quote(skep);
    let server = quote(settings.url_for_slurm().as_ref());
    let paths = slurm
        .scratch
        .iter()
        .map(|dir| ("data", dir))
        .chain(
            slurm
                .shared_storage
                .iter()
                .map(|dir| ("shared-storage", dir)),
        )
        .chain(slurm.mpi.iter().map(|prefix| ("mpi", prefix)));
    let paths: String = paths
        .map(|(option, path)| format!(" --{option} {}", quote(path)))
        .collect();
    format!(
        r#"#!/bin/sh
export SKEP_JOIN={token}
[ -z "$SLURM_GPUS_PER_TASK" ] || export SLURM_GPUS=$((${{SLURM_GPUS_PER_TASK##*:}} * SLURM_NTASKS))
unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK
unset SLURM_GPUS_PER_TASK SLURM_GPU_BIND SLURM_TRES_BIND
export CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=
said=$(srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --whole --cpu-bind=none \
    --mpi=none --kill-on-bad-exit --quiet {skep} worker --slurm-for {job} --server {server}{paths} 2>&1) && exit
causes=$(for sign in '^skep: ' 'execve|not found' error; do printf '%s\n' "$said" | grep -E "$sign"; done)
scontrol update JobId="$SLURM_JOB_ID" Comment="$(printf '%s\n' "$causes" | head -n 1 | cut -c -400)"
exit 1
"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_comment_has_the_cause_in_whichever_order_srun_prints() {
        let script = worker_script(Path::new("skep"), JobId(1), "token", &Settings::default());
        let comment = |lines: [&str; 2]| {
            let slurm =
                r#"srun() { echo "$SAID"; return 1; }; scontrol() { printf %s "${3#Comment=}"; }"#;
            let mut shell = std::process::Command::new("sh");
            shell
                .args(["-c", &format!("{slurm}\n{script}")])
                .env("SAID", lines.join("\n"));
            String::from_utf8(shell.output().unwrap().stdout).unwrap()
        };
        let exit = "srun: error: n1: task 0: Exited with exit code 1";
        for cause in [
            "skep: Cannot make a folder",
            "slurmstepd: error: execve(): skep: No such file or directory",
        ] {
            assert_eq!([comment([exit, cause]), comment([cause, exit])], [cause; 2]);
        }
        assert_eq!(comment(["Starting", exit]), exit);
    }
}
