//! Shows the members of arrays that have an id and no row yet, as if they had one.

use skep_model::{Job, JobId};

use crate::{JobQuery, Result, Store};

impl Store {
    /// Finds the group among whose members this id is.
    pub(crate) async fn array_reserving(&self, id: JobId) -> Result<Option<Job>> {
        let nearest = sqlx::query_scalar!(
            r#"SELECT id AS "id!" FROM jobs WHERE tally IS NOT NULL AND tally ->> 'first' <= ?
               ORDER BY tally ->> 'first' DESC LIMIT 1"#,
            id.0
        );
        let Some(array) = nearest.fetch_optional(&self.readers).await? else {
            return Ok(None);
        };
        Ok(self
            .job_row(JobId(array))
            .await?
            .filter(|array| array.member_ids().contains(&id)))
    }

    /// Call this for an id that had no row a moment ago.
    pub(crate) async fn unmade_member(&self, id: JobId) -> Result<Option<Job>> {
        let Some(array) = self.array_reserving(id).await? else {
            return Ok(None);
        };
        match array.unmade_member(id) {
            // The member has been made just now.
            None => self.job_row(id).await,
            member => Ok(member),
        }
    }

    pub(crate) async fn members(&self, array: JobId, filter: &JobQuery) -> Result<Vec<Job>> {
        // The array is read first, so that a member that is made meanwhile is seen twice, and not missed.
        let Some(array) = self.job_row(array).await? else {
            return Ok(Vec::new());
        };
        // Rows and unmade members alternate, so those to leave out can only be counted among both.
        let skipped = filter.skipped;
        let filter = &JobQuery {
            skipped: 0,
            limit: filter.limit.saturating_add(skipped),
            ..filter.clone()
        };
        let mut members = self.job_rows(filter).await?;

        let ids = array
            .progress
            .iter()
            .flat_map(|progress| progress.unmade_ids());
        let unmade = ids
            .filter(|&id| Some(id) > filter.after)
            .filter_map(|id| array.unmade_member(id));
        // They are all alike, so the first that the filter refuses ends the search.
        members.extend(
            unmade
                .take_while(|member| admits(filter, member))
                .take(filter.limit as usize),
        );

        members.sort_by_key(|member| member.id);
        members.dedup_by_key(|member| member.id);
        members.truncate(filter.limit as usize);
        Ok(members.split_off(members.len().min(skipped as usize)))
    }

    pub(crate) async fn count_unmade_members(&self, filter: &JobQuery) -> Result<u64> {
        let Some(id) = filter.array else { return Ok(0) };
        let Some(array) = self.job_row(id).await? else {
            return Ok(0);
        };
        let ids = || {
            array
                .progress
                .iter()
                .flat_map(|progress| progress.unmade_ids())
        };
        let first = ids().next().and_then(|id| array.unmade_member(id));
        Ok(if first.is_some_and(|member| admits(filter, &member)) {
            ids().count() as u64
        } else {
            0
        })
    }
}

fn admits(filter: &JobQuery, job: &Job) -> bool {
    let name = job.plan.name.to_lowercase();
    filter.owner.is_none_or(|owner| owner == job.owner)
        && filter.state.is_none_or(|state| state == job.state)
        && filter
            .name
            .as_ref()
            .is_none_or(|part| name.contains(&part.to_lowercase()))
        && filter
            .queue
            .as_ref()
            .is_none_or(|queue| queue == job.plan.needs.queue.as_str())
}
