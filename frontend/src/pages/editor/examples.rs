//! The gallery of examples. Running one puts a copy in the visitor's home folder, and opens that in the editor.

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, Expected};
use skep_model::{JobSpec, ScalingSpec, User};

use crate::pages::editor::project::editor_address;
use crate::web::extract::Path;
use crate::web::page::{Result, html, see};
use crate::web::session::{Posted, Visitor};

pub(crate) const HELLO: &str = include_str!("../../../../examples/hello.c");
/// These two do the same work, and so can be compared.
const RIVALS: [&str; 2] = ["matrix_send.c", "matrix_scatter.c"];
const MAX_COPIES: u32 = 100;

struct Example {
    file: &'static str,
    source: &'static str,
    ranks: u32,
    title: &'static str,
    about: &'static str,
}

macro_rules! examples {
    ($($file:literal, $ranks:literal, $title:literal, $about:literal;)*) => {
        &[$(Example { file: $file, source: include_str!(concat!("../../../../examples/", $file)), ranks: $ranks, title: $title, about: $about }),*]
    };
}

const SHELVES: [(&str, &[Example]); 4] = [
    (
        "First steps",
        examples! {
            "hello.c", 4, "Hello", "Every rank says where it runs.";
            "add.c", 2, "Two ranks add", "Each sums half of the numbers, and one sends its sum to the other.";
            "ring.c", 4, "Round a ring", "Values are shifted m times round a ring of ranks.";
            "ping_pong.c", 2, "Ping-pong", "Times blocking against nonblocking messages, from 8 bytes to 2 MiB.";
        },
    ),
    (
        "Collectives",
        examples! {
            "pi.c", 4, "Broadcast and reduce", "Works out π: one rank hands out the problem, and collects the sum.";
            "min_max.cpp", 4, "Minimum and maximum", "Finds the extremes over all ranks, and who holds them.";
            "dot_product.f90", 4, "Dot product", "Of two vectors that no rank holds whole.";
            "gather_uneven.c", 4, "Gather uneven counts", "Each rank finds a different number of primes.";
            "broadcast.c", 4, "MPI_Bcast against sends", "Times a broadcast against a loop of sends.";
            "word_count.py", 4, "Count words", "Scatters lines and adds up counters, with mpi4py.";
        },
    ),
    (
        "Whole programs",
        examples! {
            "matrix_send.c", 4, "Matrices with Send and Recv", "Multiplies 4000 × 100 by 100 × 40 on any number of ranks.";
            "matrix_scatter.c", 4, "Matrices with Scatter and Gather", "The same product, with collectives.";
            "n_body.c", 4, "N bodies", "Uneven work goes in small tasks to whichever rank is free.";
            "heat.c", 2, "Heat diffusion", "Neighbours swap their edges, and pictures appear as it runs.";
        },
    ),
    (
        "Broken on purpose",
        examples! {
            "broken_deadlock.c", 3, "A deadlock", "Everybody waits to receive. See who waits for whom, and mend it.";
            "broken_crash.c", 2, "A crash", "A broadcast into a buffer that was never made.";
            "broken_types.c", 2, "The wrong type", "It exits with 0, and its number is nonsense.";
            "broken_buffering.c", 2, "Working by luck", "It counts on buffering, which strict mode takes away.";
        },
    ),
];

impl Example {
    fn named(file: &str) -> skep_engine::Result<&'static Self> {
        let found = SHELVES
            .iter()
            .flat_map(|(_, examples)| *examples)
            .find(|example| example.file == file);
        found.ok_or_else(|| Error::NotFound(format!("example \"{file}\"")))
    }

    fn is_second_rival(&self) -> bool {
        self.file == RIVALS[1]
    }

    fn language(&self) -> &'static str {
        match self.file.rsplit('.').next() {
            Some("cpp") => "C++",
            Some("f90") => "Fortran",
            Some("py") => "Python",
            _ => "C",
        }
    }

    /// Returns its folder. A copy that the user has changed stays as it is, and a new one goes beside it.
    async fn copy_home(&self, engine: &Engine, user: &User) -> skep_engine::Result<String> {
        let stem = self.file.split('.').next().unwrap_or_default();
        for number in 1..=MAX_COPIES {
            let folder = if number == 1 {
                format!("examples/{stem}")
            } else {
                format!("examples/{stem}-{number}")
            };
            match crate::pages::editor::project::put_text(
                engine,
                user,
                &format!("{folder}/{}", self.file),
                self.source,
                Expected::Nothing,
            )
            .await
            {
                Err(Error::Changed(_)) => {}
                done => return done.map(|()| folder),
            }
        }
        Err(Error::NameTaken(format!(
            "Your folder \"examples\" has {MAX_COPIES} copies of this one. Delete some first."
        )))
    }

    async fn spec(&self, engine: &Engine, user: &User) -> skep_engine::Result<JobSpec> {
        Ok(JobSpec {
            folder: Some(self.copy_home(engine, user).await?),
            main: Some(self.file.into()),
            strict: (self.file == "broken_buffering.c").then_some(true),
            // A short limit lets it slip in before longer jobs.
            time_limit_s: engine
                .cluster
                .setup
                .queues()
                .iter()
                .all(|queue| queue.max_time_s.is_none_or(|most| most >= 300))
                .then_some(300),
            ..JobSpec::default()
        })
    }
}

#[derive(Template)]
#[template(path = "editor/examples.html")]
struct GalleryPage {
    visitor: Visitor,
}

pub(crate) async fn gallery(visitor: Visitor) -> Result {
    Ok(html(&GalleryPage { visitor }))
}

pub(crate) async fn run(
    State(engine): State<Engine>,
    Path(file): Path<String>,
    Posted(Visitor { user, .. }, _): Posted,
) -> Result {
    let example = Example::named(&file)?;
    let spec = JobSpec {
        ranks: Some(example.ranks),
        ..example.spec(&engine, &user).await?
    };
    let job = match engine
        .jobs
        .submission
        .submit(
            &user,
            spec.clone(),
            engine.content.uploads.begin(&user),
            None,
        )
        .await
    {
        Err(Error::NeverFits(_)) => {
            engine
                .jobs
                .submission
                .submit(
                    &user,
                    JobSpec {
                        ranks: Some(2),
                        ..spec
                    },
                    engine.content.uploads.begin(&user),
                    None,
                )
                .await?
        }
        job => job?,
    };
    Ok(see(&editor_address(
        job.spec.folder.as_deref().unwrap_or_default(),
        Some(job.id),
    )))
}

pub(crate) async fn compare(
    State(engine): State<Engine>,
    Posted(Visitor { user, .. }, _): Posted,
) -> Result {
    let mut studies = Vec::new();
    for file in RIVALS {
        let spec = JobSpec {
            scaling: Some(ScalingSpec::default()),
            ..Example::named(file)?.spec(&engine, &user).await?
        };
        studies.push(
            engine
                .jobs
                .submission
                .submit(&user, spec, engine.content.uploads.begin(&user), None)
                .await?
                .id,
        );
    }
    Ok(see(&format!("/jobs/{}?with={}", studies[1], studies[0])))
}
