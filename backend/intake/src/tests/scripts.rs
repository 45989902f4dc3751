//! Tests of jobs that start from a script.

use super::*;

#[test]
fn a_script_that_compiles_does_not_get_the_old_program() {
    let native: &[u8] = b"\x7fELF";
    let files: Files = &[
        (
            "job.sh",
            b"mpicc a.c -o bin/solver\nmpirun bin/solver; ./tool",
        ),
        ("a.c", MAIN),
        ("bin/solver", native),
        ("tool", native),
    ];
    assert_eq!(
        listed(&planned("{}", files).unwrap().0.left_out),
        "bin/solver"
    );
}

#[test]
fn a_script_gets_what_it_launches_built_unless_it_builds_for_itself() {
    let with = |script: &str| {
        steps(
            "{}",
            &[
                ("job.pbs", script.as_bytes()),
                ("solve.c", MAIN),
                ("check.c", MAIN),
            ],
        )
    };
    assert_eq!(
        with("#PBS -N x\nmodule load gcc\nmpirun ./solve.x > out"),
        " | mpicc -O2 -g solve.c -o solve.x | bash job.pbs"
    );
    assert_eq!(
        with("#!/bin/bash -e\nmpicc solve.c\nmpirun ./a.out"),
        " |  | ./job.pbs"
    );
}

#[test]
fn the_spec_and_the_cluster_win_over_a_scripts_directives() {
    let (plan, notes) = planned(
        r#"{"ranks": 1}"#,
        &[("j", b"#SBATCH -N 2 -t 5 -p gpu\nmodule load mpich/3.2\n")],
    )
    .unwrap();
    assert_eq!(plan.nodes, Some(1));
    assert_eq!(plan.time_limit_s, 300);
    assert_eq!(plan.needs.mpi, "mpich/4.0.2");
    assert!(notes.contains("no queue \"gpu\""));
}

#[test]
fn qsubs_options_apply_to_a_slurm_script() {
    let with_options = planned(
        r#"{"qsub": ["-N", "x", "-v", "A='1,2',B=3"]}"#,
        &[("j", b"#SBATCH -n 4\n")],
    )
    .unwrap()
    .0;
    assert_eq!(
        (
            with_options.ranks,
            &*with_options.name,
            &*with_options.env["A"]
        ),
        (4, "x", "1,2")
    );
}

#[test]
fn sbatchs_options_override_the_directives() {
    let spec = r#"{"sbatch": ["--ntasks=2", "--mem-per-cpu=50", "--open-mode=append"]}"#;
    let (plan, notes) = planned(spec, &[("j", b"#SBATCH -n 4 -t 5 --mem=1G --wckey=a\n")]).unwrap();

    assert_eq!(
        (plan.ranks, plan.time_limit_s, plan.memory_mb),
        (2, 300, Some(100))
    );
    assert!(plan.batch.unwrap().appends);
    assert_eq!(notes, "");
}

#[test]
fn options_need_no_script_if_there_is_a_command() {
    let spec = r#"{"qsub": ["-l", "procs=3"], "command": "env"}"#;
    let plan = planned(spec, &[("other.sh", b"#PBS -l procs=2\n")])
        .unwrap()
        .0;

    assert_eq!(plan.ranks, 3);
    assert_eq!(plan.batch.unwrap().dialect, skep_model::Dialect::Pbs);
}

#[test]
fn an_unknown_partition_on_the_command_line_is_refused() {
    let refusal = planned(r#"{"sbatch": ["-p", "gpu"], "command": "env"}"#, &[]).unwrap_err();
    assert!(refusal.starts_with("Invalid partition name"), "{refusal}");
}
