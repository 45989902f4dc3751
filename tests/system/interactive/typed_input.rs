//! Jobs that read what their owners type.

use serde_json::{Value, json};

use crate::harness::{Cluster, MPIS, Reply, User, assert_has, program, wait_until};

fn type_input(user: &User, id: i64, input: Value) -> Reply {
    user.post(&format!("/api/v1/jobs/{id}/input"), input)
}

fn wait_for_prompt(user: &User, id: i64) {
    wait_until("the job to wait for input", || {
        let job = user.job(id);
        assert!(job["outcome"].is_null(), "{job:#}\n{}", user.log(id));
        job["awaits_input"] == true
    });
}

#[test]
fn a_prompt_shows_and_its_rank_is_seen_waiting_however_the_ranks_are_started() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let [open_mpi, mpich] = MPIS;
    for (mpi, command) in [
        (open_mpi, None),
        (open_mpi, Some("mpirun ./asks")),
        (mpich, Some("srun ./asks")),
    ] {
        let spec = json!({"ranks": 2, "interactive": true, "mpi": mpi, "command": command});
        let id = user.submit(spec, &program("asks.c"));
        wait_for_prompt(user, id);
        user.wait_for_output(id, "How many intervals?", 1);
        if command.is_none() {
            wait_until("rank 0 to be shown as reading", || {
                let ranks = user.list(&format!("jobs/{id}/ranks"));
                ranks.first().is_some_and(|rank| rank["doing"] == "reading")
            });
        }

        type_input(user, id, json!({"text": "12\n", "end": true})).expect(204);
        user.ends(id, "completed");
        assert_has(user.log(id), "How many intervals? 12\n");
    }
}

#[test]
fn typed_text_arrives_as_it_is_and_its_end_lasts() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    let command = "cat > typed; cat; cat; echo ended; exec sleep 100";
    let id = user.submit_spec(json!({"command": command, "stdin": "-"}));
    wait_for_prompt(user, id);

    let long_line = "é".repeat(6000) + "\n";
    let pieces = [&long_line, "\u{3}\u{4}\u{7f}\u{15}\r\n\0\n", "no line end"];
    for text in pieces {
        type_input(user, id, json!({"text": text})).expect(204);
    }
    type_input(user, id, json!({"end": true})).expect(204);
    user.wait_for_output(id, "ended", 1);

    assert_eq!(user.file(id, "typed").text(), pieces.concat());
    assert_has(
        type_input(user, id, json!({"text": "late"}))
            .expect(422)
            .text(),
        "has been ended",
    );
    user.clear_queue();
}
