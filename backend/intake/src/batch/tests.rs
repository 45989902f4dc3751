use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_model::slurm_syntax::parse_time_limit;

use super::units::{pbs_time, size};
use super::*;

fn script(text: &str) -> Result<(Script, String), String> {
    let mut notes = Vec::new();
    let read = read(
        &"job".parse().unwrap(),
        text,
        &JobSpec::default(),
        &crate::tests::cluster(4),
        &mut notes,
    );
    read.map(|script| (script, notes.join(" ")))
        .map_err(|refusal| refusal.to_string())
}

/// Returns the nodes, ranks, threads, seconds and MiB, with 0 for what was not asked for.
fn request(text: &str) -> [u64; 5] {
    let spec = script(text).unwrap().0.spec;
    let [nodes, ranks, threads, seconds] =
        [spec.nodes, spec.ranks, spec.threads, spec.time_limit_s]
            .map(|number| number.unwrap_or(0).into());
    [nodes, ranks, threads, seconds, spec.memory_mb.unwrap_or(0)]
}

#[test]
fn each_system_is_read_by_its_own_rules() {
    let scripts = [
        (
            "#PBS -l nodes=2:ppn=4,walltime=30,mem=2gb",
            [2, 8, 0, 30, 2048],
        ),
        (
            "#PBS -lnodes=n01:ppn=2+n02:ppn=2 -l pmem=100mb # two named nodes",
            [2, 4, 0, 0, 400],
        ),
        (
            "#PBS -l procs=6,tpn=2\n#PBS -l walltime=10:30",
            [3, 6, 0, 630, 0],
        ),
        (
            "#PBS -l select=2:ncpus=8:mpiprocs=2:mem=1gb",
            [2, 4, 4, 0, 2048],
        ),
        ("#PBS -l select=16:ncpus=1", [0, 16, 1, 0, 0]),
        (
            "#PBS -l nodes=1,\\\n  walltime=1:00:00:00\n#PBS -l nodes=3",
            [3, 3, 0, 86_400, 0],
        ),
        (
            "#SBATCH -N 2 --ntasks-per-node=4 -t 30 --mem=512",
            [2, 8, 0, 1800, 1024],
        ),
        (
            "#SBATCH -n8 -c 2 --time 10:30 --mem-per-cpu=1G",
            [0, 8, 2, 660, 16_384],
        ),
        ("#SBATCH --nodes=2-4 --time=1-2", [2, 2, 0, 93_600, 0]),
        (
            "#SBATCH —ntasks=6 --tasks-per-n=2 --time=0",
            [3, 6, 0, 604_800, 0],
        ),
        (
            "#!/bin/sh\n\n##PBS -l nodes=9\n# PBS -l nodes=9\n#PBS -l nodes=2\necho\n#PBS -l \
             nodes=9",
            [2, 2, 0, 0, 0],
        ),
    ];
    for (text, expected) in scripts {
        assert_eq!(request(text), expected, "{text}");
    }
}

#[test]
fn both_systems_say_where_and_when_a_job_may_run() {
    let expected = r#"{"ranks": 2, "nodes": 2, "queue": "long", "exclusive": true, "labels": ["fast"], "hosts": ["bee1", "bee2"],
        "reservation": "lab", "group": "physics", "hold": true, "earliest_start": "2027-01-06T08:30:00Z", "array": "1-9%2",
        "mail": ["begin", "fail"], "mail_to": "ada@example.org",
        "depends_on": [{"condition": "afterok", "job": 7}, {"condition": "afterany", "job": 8}]}"#;
    let scripts = [
        "#PBS -q long -n -l nodes=bee1:fast+bee2,advres=lab -A physics -h -a 0930 -t 1-9%2 -m ab \
         -M ada@example.org -W depend=afterok:7.head,afterany:8",
        "#PBS -q long@head -l select=host=bee1+host=bee2,place=excl,feature=fast -W \
         x=FLAGS:ADVRES:lab,depend=afterok:7,afterany:8,group_list=physics -h -a 202701060930.00 \
         -J 1-9%2 -m bf -M ada@example.org",
        "#SBATCH -N2 -p long --exclusive -C fast -w bee[1-2] --reservation=lab -A physics -H \
         --begin=9:30 --array=1-9%2 --mail-type=FAIL,BEGIN --mail-user=ada@example.org -d \
         afterok:7,8",
    ];
    for text in scripts {
        assert_eq!(
            script(text).map(|(script, notes)| (script.spec, notes)),
            Ok((
                JobSpec::from_json(expected.as_bytes()).unwrap(),
                String::new()
            )),
            "{text}"
        );
    }
}

#[test]
fn a_host_list_is_expanded_unless_it_is_huge() {
    assert_eq!(
        skep_model::parse_host_list("n[08-10,3]a,m").unwrap(),
        ["n08a", "n09a", "n10a", "n3a", "m"]
    );
    assert_eq!(skep_model::parse_host_list("n[1-99999999999]"), None);
}

#[test]
fn output_files_are_named_as_each_system_names_them() {
    let outputs = |text| {
        let batch = name_outputs(
            script(text).unwrap().0.batch.unwrap(),
            "50%",
            text.contains("-t") || text.contains("-a"),
        );
        format!(
            "{} {}",
            batch.stdout.unwrap_or_default(),
            batch.stderr.unwrap_or_default()
        )
    };
    assert_eq!(outputs("#PBS -N x"), "50%%.o%A 50%%.e%A");
    assert_eq!(outputs("#PBS -t 1-2 -e log"), "50%%.o%A-%a log-%a");
    assert_eq!(outputs("#SBATCH -a 1-2"), "slurm-%A_%a.out slurm-%A_%a.out");
    assert_eq!(
        outputs("#PBS -j oe -o logs/"),
        "logs/50%%.o%A logs/50%%.o%A"
    );
    assert_eq!(
        outputs("#PBS -o head:/home/ada/run.$PBS_JOBID -e /dev/null"),
        "run.%A.skep "
    );
    assert_eq!(outputs("#SBATCH -J x"), "slurm-%j.out slurm-%j.out");
    assert_eq!(
        outputs("#SBATCH -o %x.out --error=../%j.err"),
        "%x.out %j.err"
    );
}

#[test]
fn what_would_change_the_result_is_refused_by_name() {
    let refusals = [
        (
            "#PBS -N a\n#PBS -l nodes=1:ppn=2:mics=1",
            "Line 2 of job: \"nodes=1:ppn=2:mics=1\" asks for accelerators",
        ),
        ("#PBS -l select=1:ngpus=two", "is not of the form"),
        ("#SBATCH --gres=gpu:a100:1,gpu:t4:1", "several models"),
        ("#SBATCH -G 1.5", "GPUs"),
        (
            "#SBATCH --array=9-1",
            "Line 1 of job: \"9-1\" is not an array",
        ),
        ("#SBATCH -d singleton", "\"singleton\" is not a dependency"),
        (
            "#PBS -W depend=afterok:7,beforeok:8",
            "\"beforeok:8\" is not a dependency",
        ),
        ("#PBS -a 2560", "\"-a 2560\" is not a time"),
        ("#PBS -l walltime=1h", "\"walltime=1h\" is not a time"),
        ("#PBS -l nodes=1, mem=1gb", "a list has no spaces"),
        ("#SBATCH -n $N", "\"--ntasks=$N\" is not a number"),
        ("#SBATCH -J 'a", "never closed"),
    ];
    for (text, cause) in refusals {
        assert!(
            script(text).unwrap_err().contains(cause),
            "{text}: {:?}",
            script(text)
        );
    }
}

#[test]
fn what_has_no_meaning_here_is_noted() {
    assert!(
        script("#PBS -p 5 -l nodes=1:fast,vmem=1gb")
            .unwrap()
            .1
            .ends_with("ignored: -p 5 (line 1), -l vmem=1gb (line 1).")
    );
    assert!(
        script("#SBATCH --nice=5 -C a|b --gpus=0")
            .unwrap()
            .1
            .ends_with("ignored: --constraint=a|b (line 1), --nice=5 (line 1).")
    );
}

#[test]
fn a_directive_after_the_first_command_is_noted() {
    assert!(
        script("echo\n#SBATCH -n 2")
            .unwrap()
            .1
            .contains("Line 2 of job comes after the first command")
    );
}

/// Matches the pieces that directives are made of, so that random ones get past the first check.
const DIRECTIVE_PIECE: &str = concat!(
    "-[lNntocaWwé]? ?",
    "|--(mem|time|nodes|begin|array|é)=",
    "|[\\[\\]%]",
    "|(nodes|select|walltime|mem|ppn|tpn|procs)=",
    "|[0-9]{1,22}",
    "|[-:+,.='gé ]",
);

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_time_reads_the_same_in_each_of_its_forms(
        day in 0..7u64,
        hour in 0..24u64,
        minute in 0..60u64,
        second in 0..60u64,
    ) {
        let hours = day * 24 + hour;
        let minutes = hours * 60 + minute;
        let seconds = minutes * 60 + second;
        let with_hours = format!("{hours:02}:{minute:02}:{second:02}");
        let with_minutes = format!("{minutes}:{second}");

        let with_days = format!("{day}:{hour}:{minute}:{second}");
        for text in [&with_days, &with_hours, &with_minutes, &format!("{seconds}.49")] {
            prop_assert_eq!(pbs_time(text), Some(seconds));
        }

        let with_days = format!("{day}-{hour}:{minute}:{second}");
        let whole_minutes = seconds.div_ceil(60);
        for text in [&with_days, &with_hours, &with_minutes, &whole_minutes.to_string()] {
            prop_assert_eq!(parse_time_limit(text), Some(whole_minutes * 60));
        }
    }

    #[test]
    fn a_size_reads_the_same_in_each_unit(gib in 1..4096u64) {
        let forms = [
            format!("{gib}gb"),
            format!("{gib}G"),
            format!("{}MB", gib << 10),
            format!("{}mw", gib << 7),
            format!("{}b", gib << 30),
        ];
        for text in forms {
            prop_assert_eq!(size(&text, 1), Some(gib << 30));
            prop_assert_eq!(size(&text, 1 << 20), Some(gib << 30));
        }
    }

    #[test]
    fn a_size_without_a_unit_has_the_default_unit(number in 1..4096u64) {
        prop_assert_eq!(size(&number.to_string(), 1), Some(number));
        prop_assert_eq!(size(&number.to_string(), 1 << 20), Some(number << 20));
    }

    #[test]
    fn a_pasted_directive_reads_as_the_typed_one(
        nodes in 1..5u32,
        each in 1..65u32,
        name in "[a-z]{1,5} [a-z]{1,5}",
        dash in "[-–—−]",
        space in "[ \t\u{a0}]{1,2}",
        (open, close) in prop::sample::select(vec![('"', '"'), ('“', '”'), ('‘', '’')]),
    ) {
        let quoted = format!("{open}{name}{close}");
        let pbs = format!("#PBS{space}{dash}l{space}nodes={nodes}:ppn={each} {dash}N {quoted}");
        let slurm = format!(
            "#SBATCH{space}{dash}N{space}{nodes} {dash}{dash}ntasks-per-node={each} \
             {dash}job-name={quoted}"
        );
        for text in [pbs, slurm] {
            let (script, notes) = script(&text).unwrap();
            prop_assert_eq!(script.spec.nodes, Some(nodes));
            prop_assert_eq!(script.spec.ranks, Some(nodes * each));
            prop_assert_eq!(script.spec.name, Some(name.clone()));
            prop_assert_eq!(notes.contains("typographic"), !text.is_ascii());
        }
    }

    #[test]
    fn any_directive_is_read_or_refused_with_its_line(
        prefix in "#PBS |#SBATCH ",
        pieces in prop::collection::vec(DIRECTIVE_PIECE, 0..10),
    ) {
        if let Err(refusal) = script(&format!("{prefix}{}", pieces.concat())) {
            prop_assert!(refusal.starts_with("Line 1 of job: "), "{}", refusal);
        }
    }
}

#[test]
fn a_line_that_only_looks_like_a_directive_is_named() {
    let lines = [
        "#sbatch -n 4",
        "#SBACTH -n 4",
        " #SBATCH -n 4",
        "# SBATCH -n 4",
        "#!SBATCH --time=5",
        "#PBS -l nodes=4",
        "#BSUB -n 4",
        "#$ -pe mpi 4",
    ];
    for line in lines {
        let (read, notes) = script(&format!("#SBATCH -n 2\n{line}\ntrue")).unwrap();
        assert_eq!(read.spec.ranks, Some(2));
        assert!(notes.contains("line 2"), "{line}: {notes}");
    }
    assert!(
        script("#!/bin/sh\n#pbs -l nodes=2")
            .unwrap()
            .1
            .contains("line 2")
    );
}

#[test]
fn comments_and_directives_that_are_turned_off_get_no_note() {
    for line in [
        "##SBATCH -n 4",
        "# #SBATCH -n 4",
        "# sbatch --hold job.sh",
        "# batch - of four",
        "# $ -5",
        "# PBS is the old system",
    ] {
        assert_eq!(
            script(&format!("#SBATCH -n 2\n{line}")).unwrap().1,
            "",
            "{line}"
        );
    }
}

#[test]
fn kinds_of_mail_add_up() {
    use skep_model::MailEvent::{Begin, End};
    let spec = script("#SBATCH --mail-type=BEGIN\n#SBATCH --mail-type=end")
        .unwrap()
        .0
        .spec;
    assert_eq!(spec.mail, Some(vec![Begin, End]));
}

#[test]
fn a_job_of_several_parts_is_refused() {
    let refusal = script("#SBATCH -n 1\n#SBATCH hetjob\n#SBATCH -n 4").unwrap_err();
    assert!(
        refusal.starts_with("Line 2 of job: \"hetjob\""),
        "{refusal}"
    );
}

#[test]
fn ncpus_are_on_one_node() {
    assert_eq!(request("#PBS -l ncpus=4")[..2], [1, 4]);
    assert_eq!(request("#PBS -l nodes=1,ncpus=4")[..2], [1, 4]);
}

#[test]
fn qsubs_resources_replace_the_scripts_related_ones() {
    let with = |text: &str, resources: &str| {
        let options = JobSpec {
            qsub: Some(vec!["-l".into(), resources.into()]),
            ..JobSpec::default()
        };
        let cluster = crate::tests::cluster(4);
        let spec = read(
            &"job".parse().unwrap(),
            text,
            &options,
            &cluster,
            &mut Vec::new(),
        )
        .unwrap()
        .spec;
        (spec.nodes, spec.ranks, spec.memory_mb)
    };
    assert_eq!(
        with("#PBS -l nodes=2:ppn=4,mem=1gb", "procs=3"),
        (None, Some(3), Some(1024))
    );
    assert_eq!(
        with("#PBS -l procs=8,tpn=2,mem=1gb", "nodes=1:ppn=2,pmem=100mb"),
        (Some(1), Some(2), Some(200))
    );
    assert_eq!(with("#SBATCH -N 2", "procs=3"), (None, Some(3), None));
}

#[test]
fn a_job_that_works_in_place_keeps_the_paths_that_it_can_reach() {
    let cluster = crate::tests::cluster(4);
    let home = home_in_sandbox(&cluster.user);
    let read_with = |option: &str| {
        let spec = JobSpec {
            in_place: Some(true),
            sbatch: Some(vec![option.into()]),
            ..JobSpec::default()
        };
        read_options(&spec, &cluster, &mut Vec::new()).unwrap()
    };

    for (given, kept) in [
        ("../logs/%j.out", "../logs/%j.out"),
        ("/groups/lab/a", "/groups/lab/a"),
        ("~/a", &format!("{home}/a")),
        ("/scratch/old-site/a", "a"),
    ] {
        assert_eq!(
            read_with(&format!("--output={given}"))
                .batch
                .unwrap()
                .stdout
                .unwrap(),
            kept
        );
    }
    assert_eq!(read_with("--chdir=~").folder.unwrap(), home);
}
