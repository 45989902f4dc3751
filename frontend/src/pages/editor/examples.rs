//! The gallery of examples. Running one puts a copy in the visitor's home folder, and opens that
//! copy in the editor.

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, Expected};
use skep_model::{JobId, JobSpec, ScalingSpec, User};

use super::editor_url;
use crate::pages::files::put_text;
use crate::pages::jobs::submit::submit_without_upload;
use crate::web::extract::Path;
use crate::web::forms::Posted;
use crate::web::page::{Result, html, redirect};
use crate::web::session::Visitor;

/// These two examples do the same work, and so their scaling can be compared.
const COMPARED_FIRST: &str = "matrix_send.c";
const COMPARED_SECOND: &str = "matrix_scatter.c";
const MAX_COPIES: u32 = 100;
/// A short time limit lets an example start before longer jobs.
const TIME_LIMIT_S: u32 = 300;

struct Example {
    file: &'static str,
    source: &'static str,
    ranks: u32,
    title: &'static str,
    about: &'static str,
}

macro_rules! examples {
    ($($file:literal, $ranks:literal, $title:literal, $about:literal;)*) => {
        &[$(Example {
            file: $file,
            source: include_str!(concat!("../../../../examples/", $file)),
            ranks: $ranks,
            title: $title,
            about: $about,
        }),*]
    };
}

/// The gallery's headings, each with its examples.
const CATEGORIES: [(&str, &[Example]); 4] = [
    (
        "First steps",
        examples! {
            "hello.c", 4, "Hello", "Every rank says where it runs.";
            "add.c", 2, "Two ranks add",
                "Each sums half of the numbers, and one sends its sum to the other.";
            "ring.c", 4, "Round a ring", "Each rank passes a value on to the next, round a ring.";
            "ping_pong.c", 2, "Ping-pong",
                "Times blocking against nonblocking messages, from 8 bytes to 2 MiB.";
        },
    ),
    (
        "Collectives",
        examples! {
            "pi.c", 4, "Broadcast and reduce",
                "Works out π: one rank hands out the problem, and collects the sum.";
            "min_max.cpp", 4, "Minimum and maximum",
                "Finds the extremes over all ranks, and who holds them.";
            "dot_product.f90", 4, "Dot product", "Of two vectors that no rank holds whole.";
            "gather_uneven.c", 4, "Gather uneven counts",
                "Each rank finds a different number of primes.";
            "broadcast.c", 4, "MPI_Bcast against sends",
                "Times a broadcast against a loop of sends.";
            "word_count.py", 4, "Count words", "Scatters lines and adds up counters, with mpi4py.";
        },
    ),
    (
        "Whole programs",
        examples! {
            "matrix_send.c", 4, "Matrices with Send and Recv",
                "Multiplies 4000 × 100 by 100 × 40 on any number of ranks.";
            "matrix_scatter.c", 4, "Matrices with Scatter and Gather",
                "The same product, with collectives.";
            "n_body.c", 4, "N bodies", "Uneven work goes in small tasks to whichever rank is free.";
            "heat.c", 2, "Heat diffusion",
                "Neighbours swap their edges, and pictures appear as it runs.";
        },
    ),
    (
        "Broken on purpose",
        examples! {
            "broken_deadlock.c", 3, "A deadlock",
                "Everybody waits to receive. See who waits for whom, and fix it.";
            "broken_crash.c", 2, "A crash", "A broadcast into a buffer that was never made.";
            "broken_types.c", 2, "The wrong type", "It exits with 0, and its number is nonsense.";
            "broken_buffering.c", 2, "Working by luck",
                "It counts on buffering, which strict mode takes away.";
        },
    ),
];

impl Example {
    fn named(file: &str) -> skep_engine::Result<&'static Self> {
        CATEGORIES
            .iter()
            .flat_map(|(_, examples)| *examples)
            .find(|example| example.file == file)
            .ok_or_else(|| Error::NotFound(format!("example \"{file}\"")))
    }

    fn offers_comparison(&self) -> bool {
        self.file == COMPARED_SECOND
    }

    fn language(&self) -> &'static str {
        match self.file.rsplit('.').next() {
            Some("cpp") => "C++",
            Some("f90") => "Fortran",
            Some("py") => "Python",
            _ => "C",
        }
    }

    /// Copies the example to the user's home folder, and returns the copy's folder. An earlier copy
    /// that the user has changed stays as it is, and the new one goes beside it.
    async fn copy_home(&self, engine: &Engine, user: &User) -> skep_engine::Result<String> {
        let stem = self.file.split('.').next().unwrap_or_default();
        for number in 1..=MAX_COPIES {
            let folder = match number {
                1 => format!("examples/{stem}"),
                _ => format!("examples/{stem}-{number}"),
            };
            let path = format!("{folder}/{}", self.file);
            match put_text(engine, user, &path, self.source, Expected::Nothing).await {
                Ok(()) => return Ok(folder),
                Err(Error::Changed(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::NameTaken(format!(
            "Your folder \"examples\" has {MAX_COPIES} copies of this one. Delete some first."
        )))
    }

    /// Copies the example to the user's home folder, and returns the spec that runs the copy.
    async fn prepare(&self, engine: &Engine, user: &User) -> skep_engine::Result<JobSpec> {
        let folder = self.copy_home(engine, user).await?;
        let queues = engine.cluster.setup.queues();
        let fits_every_queue = queues
            .iter()
            .all(|queue| queue.max_time_s.is_none_or(|max| max >= TIME_LIMIT_S));
        Ok(JobSpec {
            folder: Some(folder),
            main: Some(self.file.into()),
            strict: (self.file == "broken_buffering.c").then_some(true),
            time_limit_s: fits_every_queue.then_some(TIME_LIMIT_S),
            ..JobSpec::default()
        })
    }
}

#[derive(Template)]
#[template(path = "editor/examples.html")]
struct GalleryPage {
    visitor: Visitor,
}

pub(super) async fn gallery(visitor: Visitor) -> Result {
    Ok(html(&GalleryPage { visitor }))
}

pub(super) async fn run(
    State(engine): State<Engine>,
    Path(file): Path<String>,
    Posted(visitor, _): Posted,
) -> Result {
    let user = &visitor.user;
    let example = Example::named(&file)?;
    let spec = example.prepare(&engine, user).await?;
    let with_ranks = |ranks| JobSpec {
        ranks: Some(ranks),
        ..spec.clone()
    };

    let job = match submit_without_upload(&engine, user, with_ranks(example.ranks)).await {
        // The cluster is too small for the example's own size.
        Err(Error::NeverFits(_)) => submit_without_upload(&engine, user, with_ranks(2)).await?,
        submitted => submitted?,
    };
    let folder = job.spec.folder.as_deref().unwrap_or_default();
    Ok(redirect(&editor_url(folder, Some(job.id))))
}

pub(super) async fn compare(State(engine): State<Engine>, Posted(visitor, _): Posted) -> Result {
    let first = start_study(&engine, &visitor.user, COMPARED_FIRST).await?;
    let second = start_study(&engine, &visitor.user, COMPARED_SECOND).await?;
    Ok(redirect(&format!("/jobs/{second}?with={first}")))
}

async fn start_study(engine: &Engine, user: &User, file: &str) -> skep_engine::Result<JobId> {
    let spec = JobSpec {
        scaling: Some(ScalingSpec::default()),
        ..Example::named(file)?.prepare(engine, user).await?
    };
    Ok(submit_without_upload(engine, user, spec).await?.id)
}
