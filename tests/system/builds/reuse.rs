//! A build is reused only while all that it read is unchanged.

use serde_json::{Value, json};

use crate::harness::{Cluster, User, mount_config, shell_in, with_own_mounts, write_files};

const PROGRAM: &str = r#"
#include <stdio.h>
#include <answer.h>
int offset(void);
int main(void) { printf("%d\n", ANSWER + offset()); }
"#;

/// Returns what the job printed, and the job whose build it reused.
fn run(user: &User, spec: &Value) -> (String, Option<i64>) {
    let id = user.submit_texts(spec.clone(), &[("main.c", PROGRAM)]);
    let job = user.ends(id, "completed");
    (
        user.get(&format!("/api/v1/jobs/{id}/log?phase=run")).text(),
        job["build_reused_from"].as_i64(),
    )
}

#[test]
fn a_build_follows_the_headers_and_libraries_of_a_mount() {
    let mount = tempfile::tempdir_in("/var/tmp").unwrap();
    let in_mount = |line: &str| shell_in(mount.path(), line);
    let make_library = |offset: u32| {
        in_mount(&format!(
            "echo 'int offset(void) {{ return {offset}; }}' | cc -c -x c -o o.o -; ar r \
             liboffset.a o.o"
        ));
    };
    write_files(mount.path(), &[("second/answer.h", "#define ANSWER 10")]);
    make_library(1);

    let cluster = Cluster::with_workers(1, &mount_config(mount.path()));
    let user = &cluster.admin;
    let folder = mount.path().display();
    let spec = json!({
        "build": format!("cc -I{folder}/first -I{folder}/second main.c -L{folder} -loffset -o main"),
    });
    assert_eq!(run(user, &spec), ("11\n".into(), None));

    in_mount("touch second/unrelated.h");
    assert_eq!(run(user, &spec), ("11\n".into(), Some(1)));

    in_mount(
        "cp -p second/answer.h was; printf '#define ANSWER 20' >second/answer.h; touch \
         -r was second/answer.h",
    );
    assert_eq!(run(user, &spec), ("21\n".into(), None));

    make_library(2);
    assert_eq!(run(user, &spec), ("22\n".into(), None));

    write_files(mount.path(), &[("first/answer.h", "#define ANSWER 30")]);
    assert_eq!(run(user, &spec), ("32\n".into(), None));
    assert_eq!(run(user, &spec), ("32\n".into(), Some(5)));
}

#[test]
#[ignore = "it takes root"]
fn a_build_follows_the_nodes_own_headers() {
    with_own_mounts(|| {
        let include = std::path::Path::new("/usr/local/include");
        shell_in(
            include,
            "mount -t tmpfs -o mode=755 tmpfs /usr/local/include",
        );
        let install = |answer: u32| {
            let header = format!("#define ANSWER {answer}\nint offset(void) {{ return 0; }}");
            write_files(include, &[("answer.h", &header)]);
        };
        let cluster = Cluster::with_workers(1, "");

        install(1);
        assert_eq!(run(&cluster.admin, &json!({})), ("1\n".into(), None));
        assert_eq!(run(&cluster.admin, &json!({})), ("1\n".into(), Some(1)));
        install(2);
        assert_eq!(run(&cluster.admin, &json!({})), ("2\n".into(), None));
    });
}

#[test]
fn rebuild_makes_a_new_build_which_later_jobs_reuse() {
    let cluster = Cluster::with_workers(1, "");
    let user = &cluster.admin;
    let spec = json!({"build": "date +%N >stamp", "command": "cat stamp"});
    let (first_stamp, _) = run(user, &spec);

    user.prints("rerun 1 --rebuild");
    assert!(user.ends(2, "completed")["build_reused_from"].is_null());
    let new_stamp = user.file(2, "stamp").text();

    assert_ne!(new_stamp, first_stamp);
    assert_eq!(run(user, &spec), (new_stamp, Some(2)));
}
