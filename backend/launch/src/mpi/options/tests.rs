use super::*;

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

fn rewritten(line: &str, kind: Kind) -> (String, usize) {
    let hosts = [Host {
        node: "bee1".parse().unwrap(),
        address: [127, 0, 0, 1].into(),
        ranks: 2,
        cores: 4,
        gpus: 0,
    }];
    let out = rewrite(&words(line), kind, &hosts);
    (out.args.join(" ").replace(BIN, ""), out.notes.len())
}

#[test]
fn each_launcher_gets_the_line_in_its_own_words() {
    let line = "–np 4 -ppn 2 --bind-to core --mca btl openib,self -hostfile /absent \
                -host bee1 ./a -n 9 : -n 1 ./b";
    assert_eq!(
        rewritten(line, Kind::OpenMpi4),
        (
            "--map-by ppr:2:node -n 4 --host bee1 ./a -n 9 : -n 1 ./b".into(),
            3
        )
    );
    assert_eq!(
        rewritten(line, Kind::Mpich),
        (
            "-ppn 2 -n 4 -hosts bee1 /skep-rank ./a -n 9 : -n 1 /skep-rank ./b".into(),
            3
        )
    );
}

#[test]
fn a_mapping_keeps_the_number_of_ranks_that_it_implies() {
    for (line, ranks) in [
        ("--map-by socket:PE=4", 1),
        ("--map-by ppr:2:core", 8),
        ("--map-by ppr:3:numa", 3),
        ("--cpus-per-proc 2", 2),
        ("--pernode", 1),
    ] {
        let line = format!("{line} ./a -n 9");
        assert_eq!(
            rewritten(&line, Kind::OpenMpi4).0,
            format!("--map-by ppr:{ranks}:node ./a -n 9")
        );
        assert_eq!(
            rewritten(&line, Kind::Mpich).0,
            format!("-ppn {ranks} -n {ranks} /skep-rank ./a -n 9")
        );
    }
}

#[test]
fn the_value_of_an_option_of_hydra_is_not_taken_for_the_program() {
    let line = "-launcher-exec /bin/ssh -genvlist A,B -outfile-pattern out.%r ./a";
    assert_eq!(
        rewritten(line, Kind::Mpich),
        ("-outfile-pattern out.%r /skep-rank ./a".into(), 0)
    );
    assert_eq!(rewritten(line, Kind::OpenMpi4), ("./a".into(), 1));
}

#[test]
fn variables_are_taken_in_every_spelling() {
    let out = rewrite(
        &words("-x A=1=1 -x HOME -genv B 2 -env C=3 ./a"),
        Kind::OpenMpi4,
        &[],
    );
    assert_eq!(out.args, ["./a"]);
    assert_eq!(
        out.env,
        [("A", "1=1"), ("B", "2"), ("C", "3")].map(|(name, value)| (name.into(), value.into()))
    );
}

#[test]
fn counts_on_a_node_and_variables_of_one_program_are_kept() {
    let line = "-rmk pbs -rr --bind-to-socket --map-by ppr:1:node:pe=2 -env A 1 ./a : -x \
                A=2 ./b";
    assert_eq!(
        rewritten(line, Kind::OpenMpi4).0,
        "--map-by ppr:1:node -x A=1 ./a : -x A=2 ./b"
    );
    assert_eq!(
        rewritten(line, Kind::Mpich).0,
        "-ppn 1 -n 1 -env A 1 /skep-rank ./a : -env A 2 /skep-rank ./b"
    );
}
