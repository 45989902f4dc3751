//! Courses, their members and their grades. No worker grades anything here, so the tests put
//! assignments and graded hand-ins into the store themselves.

mod copies;
mod grades;
mod members;
mod permissions;
mod quizzes;

use std::io;
use std::time::SystemTime;

use serde_json::{Value, json};
use skep_courses::assignment::{Folder, read_folder};
use skep_courses::rest::{Course, CourseChange};
use skep_courses::{Assignment, CheckResult, Report};
use skep_engine::{Error, Result, SetupChange};
use skep_model::{FilePath, Group, JobFile, Timestamp, User};
use skep_store::{AssignmentRecord, NewHandIn, Store, digest_of};

use crate::Fixture;

const COURSE: &str = "hpc";
const RING: &str = "ring";
const CHECKS: &str = r#"
[[check]]
name = "right"
ranks = [2]
points = 6

[[check]]
name = "fast"
ranks = [2]
points = 4
speed = [{ at_least = 0.7, points = 4 }]
"#;

fn parsed<T: serde::de::DeserializeOwned>(fields: Value) -> T {
    serde_json::from_value(fields).unwrap()
}

fn hours_from_now(hours: i64) -> Timestamp {
    Timestamp::from(SystemTime::now()).plus_millis(hours * 3_600_000)
}

/// Names the kind of an answer.
fn verdict<T>(answer: Result<T>) -> &'static str {
    match answer {
        Ok(_) => "ok",
        Err(Error::Forbidden(_)) => "forbidden",
        Err(Error::NotFound(_)) => "not found",
        Err(Error::Invalid(_)) => "invalid",
        Err(Error::NameTaken(_)) => "name taken",
        Err(Error::WrongState(_)) => "wrong state",
        Err(other) => panic!("{other}"),
    }
}

/// An assignment's folder, as pairs of a path and a text.
struct TextFolder([(&'static str, String); 3]);

impl Folder for TextFolder {
    fn paths(&self) -> Vec<FilePath> {
        self.0
            .iter()
            .map(|(path, _)| path.parse().unwrap())
            .collect()
    }

    fn read(&self, wanted: &FilePath, _max_bytes: u64) -> io::Result<Vec<u8>> {
        let file = self.0.iter().find(|(path, _)| *path == wanted.as_str());
        Ok(file.ok_or(io::ErrorKind::NotFound)?.1.clone().into_bytes())
    }
}

/// The course `hpc`, with the teacher tess, the assistant alex, and the students ada and bob.
struct Class {
    fixture: Fixture,
    store: Store,
    tess: User,
    alex: User,
    ada: User,
    bob: User,
}

impl Class {
    async fn new() -> Self {
        Self::on(Fixture::new().await).await
    }

    async fn on(fixture: Fixture) -> Self {
        let class = Self {
            store: Store::open(fixture.data.path()).await.unwrap(),
            tess: fixture.user("tess").await,
            alex: fixture.user("alex").await,
            ada: fixture.user("ada").await,
            bob: fixture.user("bob").await,
            fixture,
        };
        let members = json!({"assistants": ["ALEX"], "students": ["ada", "bob", "alex"]});
        class.set(&class.tess, members).await.unwrap();
        class
    }

    async fn set(&self, actor: &User, fields: Value) -> Result<Course> {
        let change: CourseChange = parsed(fields);
        self.fixture
            .engine
            .courses
            .members
            .set(actor, COURSE, change)
            .await
    }

    /// Lists the members as the teacher sees them, such as `tess:teacher ada:student`.
    async fn members(&self) -> String {
        let members = self
            .fixture
            .engine
            .courses
            .members
            .list(&self.tess, COURSE)
            .await
            .unwrap();
        Vec::from_iter(
            members
                .iter()
                .map(|member| format!("{}:{}", member.user, member.role)),
        )
        .join(" ")
    }

    async fn configure(&self, change: SetupChange) {
        let Fixture { engine, admin, .. } = &self.fixture;
        engine
            .cluster
            .setup
            .configure(admin, change, false)
            .await
            .unwrap();
    }

    async fn make_group(&self, name: &str, members: &[&User]) {
        let group = Group {
            name: name.parse().unwrap(),
            shares: 1,
            members: members.iter().map(|member| member.name.clone()).collect(),
        };
        self.configure(SetupChange::Group(group)).await;
    }

    fn stored_file(&self, name: &str, text: &str) -> JobFile {
        let scratch = self.store.blobs.scratch().unwrap();
        let path = scratch.path().join("content");
        std::fs::write(&path, text).unwrap();
        let digest = digest_of(&path).unwrap();
        self.store.blobs.lease().keep([(&digest, &*path)]).unwrap();
        JobFile {
            path: name.parse().unwrap(),
            digest,
            size: text.len() as u64,
            executable: false,
            modified_at: None,
        }
    }

    /// Saves an assignment that has a check for 6 points, and a timed one for 4.
    async fn save_assignment(
        &self,
        name: &str,
        adapt: impl FnOnce(&mut Assignment),
    ) -> AssignmentRecord {
        let folder = TextFolder([
            ("assignment.toml", format!("title = \"Ring\"\n{CHECKS}")),
            ("README.md", "Pass it on.".into()),
            ("solution/ring.c", "int main(void) {}".into()),
        ]);
        let mut definition = read_folder(&folder, &jiff::tz::TimeZone::UTC)
            .unwrap()
            .assignment;
        adapt(&mut definition);
        let mut record = AssignmentRecord {
            id: 0,
            course_id: self.store.course_named(COURSE).await.unwrap().unwrap().id,
            name: name.parse().unwrap(),
            definition,
            fingerprint: "first".into(),
            seed_secret: "secret".into(),
            pushed_at: hours_from_now(0),
        };
        let files = folder.0.map(|(path, text)| self.stored_file(path, &text));
        record.id = self
            .store
            .save_assignment(&record, &files, &self.tess)
            .await
            .unwrap();
        record
    }

    /// Saves a graded hand-in of one file with two lines, and returns its id.
    async fn hand_in(
        &self,
        assignment: &AssignmentRecord,
        user: &User,
        checks: Vec<CheckResult>,
    ) -> i64 {
        let file = self.stored_file("ring.c", &format!("// {}\nint main(void) {{}}", user.name));

        let earlier = self
            .store
            .hand_ins(assignment.id, Some(user.id))
            .await
            .unwrap();
        let at = hours_from_now(0);
        let new = NewHandIn {
            assignment: assignment.id,
            user: user.id,
            attempt: Some(earlier.len() as u32 + 1),
            main: "",
            files: &[file],
            at,
            idempotency_key: None,
        };
        let id = self.store.add_hand_in(new).await.unwrap();
        let record = self.store.hand_in(id).await.unwrap().unwrap();
        let report = Report {
            build_failure: None,
            checks,
        };
        self.store
            .save_report(&record, &report, &assignment.fingerprint, at)
            .await
            .unwrap();
        id
    }
}

/// Returns the results of a program that is right or wrong, and that has this share of the
/// solution's speed.
fn results(assignment: &AssignmentRecord, is_right: bool, share: f64) -> Vec<CheckResult> {
    let [right, fast] = &assignment.definition.checks[..] else {
        panic!("the assignment has two checks");
    };
    let speed = skep_courses::Speed {
        ranks: 2,
        seconds: 1.0,
        solution_seconds: share,
    };
    let first = if is_right {
        CheckResult::passed(right)
    } else {
        CheckResult::failed(right, None)
    };
    vec![first, CheckResult::timed(fast, vec![speed])]
}
