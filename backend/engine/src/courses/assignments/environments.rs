//! Pins an assignment to one environment when it is pushed, so that every hand-in and every regrade
//! meets the same versions.

use std::sync::Arc;

use skep_courses::assignment::{DEFINITION_FILE, SOLUTION_FOLDER};
use skep_courses::rest::CourseRole;
use skep_intake::Input;
use skep_intake::environment::{NO_ENVIRONMENT, names_a_file, own_files, read_recipe};
use skep_model::{JobFile, NodeRequirements, User};
use skep_store::{AssignmentRecord, EnvironmentRecord, Lease};

use super::Assignments;
use super::folders::fingerprint;
use crate::environments::Environments;
use crate::environments::giving::Reuse;
use crate::environments::lookup::is_taken_on_trust;
use crate::environments::recipes::Source;
use crate::support::blocking;
use crate::{Error, Result};

/// Returns the file that describes the environment: the one that is named, or else the folder's own.
fn describing_file<'a>(named: Option<&str>, inputs: &'a [Input]) -> Result<Option<&'a Input>> {
    let Some(name) = named else {
        return Ok(["", SOLUTION_FOLDER]
            .into_iter()
            .flat_map(|folder| own_files(inputs, folder))
            .next());
    };
    match inputs
        .iter()
        .find(|input| input.path.as_str() == name.trim_start_matches("./"))
    {
        Some(file) => Ok(Some(file)),
        None => Err(Error::invalid(format!(
            "{DEFINITION_FILE} gives \"{name}\" as the environment, and the folder has no such file."
        ))),
    }
}

impl Assignments {
    fn environments(&self) -> &Arc<Environments> {
        &self.grader.services.submissions.environments
    }

    /// Sets the environment of an assignment that has just been read. It may still have to be built,
    /// and the solution then waits for that. `lease` holds `files`.
    pub(super) async fn pin_environment(
        &self,
        actor: &User,
        assignment: &mut AssignmentRecord,
        earlier: Option<&AssignmentRecord>,
        files: &[JobFile],
        lease: &Lease,
    ) -> Result<()> {
        let setup = &assignment.definition.setup;
        let earlier_setup = earlier.map(|earlier| &earlier.definition.setup);
        let mut pinned = None;
        if let Some(id) = earlier_setup.and_then(|setup| setup.environment_id) {
            pinned = self.store.environment(id).await?;
        }

        let record = match setup.environment.as_deref() {
            Some(text) if text.eq_ignore_ascii_case(NO_ENVIRONMENT) => None,
            Some(name) if !names_a_file(name) => {
                let is_unchanged =
                    earlier_setup.is_some_and(|earlier| earlier.environment == setup.environment);
                let fallback = if is_unchanged { pinned } else { None };
                Some(
                    self.named_environment(actor, assignment.course_id, name, fallback)
                        .await?,
                )
            }
            _ => {
                self.described_environment(actor, assignment, pinned, files, lease)
                    .await?
            }
        };

        assignment.definition.setup.environment_id = record.map(|record| record.id);
        assignment.fingerprint = fingerprint(&assignment.definition, files)?;
        Ok(())
    }

    /// With `fallback`, a colleague can change an assignment without having its environment.
    async fn named_environment(
        &self,
        actor: &User,
        course: i64,
        name: &str,
        fallback: Option<EnvironmentRecord>,
    ) -> Result<EnvironmentRecord> {
        let found = self.environments().find_named(actor, name).await?;
        // A student can make a course of their own, add the teacher to it, and publish there.
        let mut outsider = None;
        if let Some(record) = &found
            && is_taken_on_trust(actor, name, record)
        {
            let staff = self.store.course_staff(course).await?;
            if !staff.contains(&(record.owner_name.clone(), CourseRole::Teacher)) {
                outsider = Some(&record.owner_name);
            }
        }

        if let Some(fallback) = fallback
            && (found.is_none() || outsider.is_some())
        {
            return Ok(fallback);
        }
        if let Some(owner) = outsider {
            return Err(Error::invalid(format!(
                "The environment \"{name}\" is that of {owner}, who does not teach this course. If you \
                 trust its code, write \"{owner}/{name}\" in {DEFINITION_FILE}."
            )));
        }
        self.environments().find_usable(actor, name).await
    }

    /// The `pinned` environment stays for as long as its file does, whoever pushes.
    async fn described_environment(
        &self,
        actor: &User,
        assignment: &AssignmentRecord,
        pinned: Option<EnvironmentRecord>,
        files: &[JobFile],
        lease: &Lease,
    ) -> Result<Option<EnvironmentRecord>> {
        let setup = &assignment.definition.setup;
        let inputs = self.contents.as_inputs(lease, files.to_vec()).await?;
        let Some(file) = describing_file(setup.environment.as_deref(), &inputs)?.cloned() else {
            return Ok(None);
        };
        let (reading, inputs) =
            blocking(move || Ok((read_recipe(&file, &inputs)?, inputs))).await?;
        if reading.is_empty() {
            return Ok(None);
        }

        let source = Source::store(reading.recipe, inputs, lease).await?;
        let near = setup
            .queue
            .as_deref()
            .map(str::parse)
            .transpose()?
            .map(NodeRequirements::of);
        if let Some(pinned) = pinned
            && pinned.key == Some(source.key()?)
            && self.environments().suits(&pinned, near.as_ref())
        {
            return Ok(Some(pinned));
        }
        self.environments()
            .obtain(actor, source, near, Reuse::Allowed, lease)
            .await
            .map(Some)
    }
}
