//! Completes the plan of a job that works in place.

use skep_model::{FilePath, InPlace, Launch, Plan};

use crate::error::{Result, refuse};
use crate::files::in_place::Place;
use crate::project::Kind;
use crate::{Input, Prepared, batch};

/// Returns the main script, if it runs from a copy in the job's own folder.
pub(super) fn own_script<'a>(
    prepared: &Prepared,
    main: Option<&'a Input>,
    kind: Option<Kind>,
) -> Result<Option<&'a FilePath>> {
    let (Some(place), Some(main)) = (&prepared.place, main) else {
        return Ok(None);
    };
    if kind == Some(Kind::Script) {
        // As with sbatch, a batch script runs as it was when it was submitted.
        let is_batch_script = batch::dialect(&main.text()?).is_some();
        return Ok((is_batch_script || place.own_files.contains(&main.path)).then_some(&main.path));
    }
    if prepared.first.is_some() {
        return refuse(format!(
            "A job that works in place takes its files from {}, and only a script can be sent with \
             it. Put \"{}\" in that folder, and name it as the main file.",
            place.folder, main.path
        ));
    }
    Ok(None)
}

pub(super) fn complete(plan: &mut Plan, place: &Place) {
    // A command looks for what the build has made in its working folder, so that is where it is built.
    let builds_on_copy = plan.build.is_some() && !matches!(plan.launch, Launch::Shell(_));
    let folder = format!("{}/{}", place.folder, plan.root);
    plan.in_place = Some(InPlace {
        folder: folder.trim_end_matches('/').to_owned(),
        builds_on_copy,
    });
    // The job sees what earlier jobs wrote without inheriting it.
    plan.starts_fresh = true;
}
