//! Slurm scripts mean here what they mean on Slurm. Each is run on a real one too, and the results
//! are compared.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Cluster, Lan, Slurm, outcome, require_root, shell_in};

/// Whether a script succeeded, and what it printed to its standard output.
#[derive(Debug, PartialEq)]
struct Run {
    has_succeeded: bool,
    lines: Vec<String>,
}

impl Run {
    /// Sorts the lines, since tasks print at the same time.
    fn new(has_succeeded: bool, output: &str) -> Self {
        let mut lines: Vec<String> = output.lines().map(String::from).collect();
        lines.sort();
        Self {
            has_succeeded,
            lines,
        }
    }
}

/// Returns the name and the text of each file of a folder, with `job.sh` first.
fn files_of(folder: &Path) -> Vec<(String, String)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let text = fs::read_to_string(entry.path()).unwrap();
        match name.as_str() {
            "case.json" => {}
            "job.sh" => files.insert(0, (name, text)),
            _ => files.push((name, text)),
        }
    }
    files
}

/// Runs a script on Slurm. Slurm's `slurmstepd` now and then dies while it starts a step. Such a
/// run says nothing about what the script means, so it is repeated.
fn on_slurm(slurm: &Slurm, folder: &Path) -> Run {
    const TRIES: usize = 3;
    const LOST_STEP_DAEMON: &str = "Zero Bytes were transmitted or received";

    let name = folder.file_name().unwrap().to_str().unwrap();
    let script = fs::read_to_string(folder.join("job.sh")).unwrap();
    for attempt in 1..=TRIES {
        let copy = slurm.folder.path().join(format!("{name}-{attempt}"));
        shell_in(folder, &format!("cp -r . '{}'", copy.display()));
        let mut sbatch = slurm.command("sbatch --wait -t 1 -o .out -e .err job.sh");
        sbatch.current_dir(&copy);
        if script.contains("mpicc") {
            sbatch.envs(slurm.environment_for_open_mpi());
        }

        let (code, ..) = outcome(&mut sbatch);
        let output = fs::read_to_string(copy.join(".out")).unwrap_or_default();
        let errors = fs::read_to_string(copy.join(".err")).unwrap_or_default();
        eprintln!("{name} on Slurm, try {attempt}:\n{output}{errors}");
        if !errors.contains(LOST_STEP_DAEMON) && !errors.contains("DUE TO TIME LIMIT") {
            return Run::new(code == 0, &output);
        }
    }
    panic!("Slurm could not run {name} in {TRIES} tries.");
}

fn on_skep(cluster: &Cluster, folder: &Path, mpi: &str) -> Run {
    let user = &cluster.admin;
    let files = files_of(folder);
    let files: Vec<(&str, &str)> = files
        .iter()
        .map(|(name, text)| (name.as_str(), text.as_str()))
        .collect();
    let id = user.submit_texts(json!({"mpi": mpi, "time_limit_s": 120}), &files);
    let job: Value = user.wait(id);
    eprintln!(
        "{}",
        user.get(&format!("/api/v1/jobs/{id}/log?stream=stderr"))
            .text()
    );
    let output = user.get(&format!("/api/v1/jobs/{id}/log?stream=stdout&phase=run"));
    Run::new(job["state"] == "succeeded", &output.text())
}

/// Returns the subfolders of a folder of `tests` that have a Slurm script.
fn scripts_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests")
            .join(folder),
    )
    .unwrap();
    let mut folders: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    folders.retain(|folder| {
        fs::read_to_string(folder.join("job.sh")).is_ok_and(|text| text.contains("#SBATCH"))
    });
    folders.sort();
    folders
}

fn assert_same_as_on_slurm(name: &str, scripts: &[PathBuf]) {
    require_root();
    assert!(!scripts.is_empty());
    let cluster = Cluster::with_workers_of(2, 4, "");
    let lan = Lan::new(name, 2);
    let mut expected = Vec::new();
    lan.at_hub(|| {
        let slurm = Slurm::with_named_nodes(&lan, 4);
        expected.extend(scripts.iter().map(|folder| on_slurm(&slurm, folder)));
    });

    let mut differences = Vec::new();
    for (folder, expected) in scripts.iter().zip(expected) {
        assert!(
            !expected.lines.is_empty(),
            "{} printed nothing on Slurm",
            folder.display()
        );

        for mpi in ["openmpi", "mpich"] {
            let found = on_skep(&cluster, folder, mpi);
            if found != expected {
                differences.push(format!(
                    "{} under {mpi}:\nSlurm: {expected:?}\nSkep:  {found:?}",
                    folder.display()
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "it takes root"]
fn srun_and_sbatch_behave_as_slurms_do() {
    assert_same_as_on_slurm("same", &scripts_in("slurm_scripts"));
}

#[test]
#[ignore = "it takes root"]
fn the_cases_with_a_slurm_script_end_as_they_do_on_slurm() {
    let mut cases = scripts_in("cases");
    // The others rest on what Skep adds to a script, or say in their `why` where Slurm differs.
    cases.retain(|folder| {
        let case = fs::read_to_string(folder.join("case.json")).unwrap();
        serde_json::from_str::<Value>(&case).unwrap()["same_on_slurm"] == true
    });
    assert_same_as_on_slurm("cases", &cases);
}
