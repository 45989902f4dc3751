//! An assignment decides the environment of its hand-ins.

use serde_json::json;
use skep_courses::rest::HandInKind;

use super::{PROGRAM, cluster, refusal};

const CHECK: &str = "[[check]]\nname = \"runs\"\nranks = [1]\npoints = 1\n";

#[tokio::test]
async fn hand_ins_get_the_environment_that_was_pinned_at_the_push() {
    let (fixture, mut node, ada) = cluster().await;
    let courses = &fixture.engine.courses;
    let teacher = &fixture.admin;
    let members = serde_json::from_value(json!({"students": ["ada"]})).unwrap();
    courses.members.set(teacher, "hpc", members).await.unwrap();
    let push = async |setting: &str, requirements: &str| {
        let definition = format!("title = \"Sum\"\n{setting}\n{CHECK}");
        let files = [
            ("assignment.toml", &*definition),
            ("solution/main.py", PROGRAM.1),
            ("requirements.txt", requirements),
        ];
        courses
            .assignments
            .push(
                teacher,
                "hpc",
                "sum",
                fixture.upload_of(teacher, &files).await,
                false,
            )
            .await
    };

    let (unsolvable, ()) = tokio::join!(push("", "numpy==0\n"), async {
        let build = node.next_build().await;
        node.fail(&build, "No such version.").await;
    });
    assert!(refusal(unsolvable).contains("No such version."));

    let sci = fixture.build(&mut node, teacher, "sci", "1.0").await;
    push("environment = \"sci\"", "").await.unwrap();
    fixture
        .engine
        .environments
        .delete(teacher, sci)
        .await
        .unwrap();

    // Somebody from outside the course cannot slip in an environment under a name that is free.
    fixture
        .publish_as(&mut node, "mal", teacher, "sci", "6.6")
        .await;
    push("environment = \"sci\"", "").await.unwrap();
    fixture
        .publish_as(&mut node, "max", teacher, "new", "6.6")
        .await;
    assert!(
        refusal(push("environment = \"new\"", "").await).contains("does not teach this course")
    );
    node.take_started();

    let upload = fixture
        .upload_of(
            &ada,
            &[
                PROGRAM,
                ("requirements.txt", "--index-url elsewhere\ncheat\n"),
            ],
        )
        .await;
    courses
        .hand_ins
        .submit(&ada, "hpc", "sum", HandInKind::HandIn, upload, None, None)
        .await
        .unwrap();
    assert_eq!(
        node.next_started().await.archive.as_deref(),
        Some("numpy 1.0")
    );
}
