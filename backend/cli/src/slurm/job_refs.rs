//! Reads the jobs that a command names, such as `7`, `7_3` or `7_[4-9]`, and finds their records.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use skep_client::{Client, Error};
use skep_model::{JobGroup, JobId};
use skep_protocol::rest::{JobRecord, RecordFilter};

/// The ids of one request must fit into its URL.
const IDS_PER_REQUEST: usize = 500;

/// A job, an array or some of its members.
#[derive(Debug, PartialEq)]
pub(super) struct JobRef {
    /// The reference as it was typed.
    pub text: String,
    pub id: JobId,
    /// This is `None` for a whole job or a whole array.
    pub indices: Option<BTreeSet<u32>>,
    /// The part after a dot, such as `0` or `batch`.
    pub step: Option<String>,
}

impl JobRef {
    fn parse(text: &str) -> Option<Self> {
        let (job, step) = match text.split_once('.') {
            Some((job, step)) => (job, Some(step.to_owned())),
            None => (text, None),
        };
        let (id, indices) = match job.split_once('_') {
            None => (job, None),
            Some((id, "*")) => (id, None),
            Some((id, list)) => {
                let group: JobGroup = list.trim_matches(['[', ']']).parse().ok()?;
                (
                    id,
                    Some((0..).map_while(|place| group.indices().at(place)).collect()),
                )
            }
        };
        Some(Self {
            text: text.to_owned(),
            id: JobId(id.parse::<u32>().ok()?.into()),
            indices,
            step,
        })
    }

    /// Reads lists that have commas between their items. The error is the first malformed item.
    pub fn parse_lists(lists: &[String]) -> Result<Vec<Self>, String> {
        let mut refs = Vec::new();
        for list in lists {
            let mut is_in_brackets = false;
            let items = list.split(|character| {
                is_in_brackets ^= matches!(character, '[' | ']');
                matches!(character, ',' | ' ') && !is_in_brackets
            });
            for item in items.filter(|item| !item.is_empty()) {
                refs.push(Self::parse(item).ok_or(item)?);
            }
        }
        Ok(refs)
    }

    /// Returns whether this names the record, or some of the members for which that stands.
    pub fn names(&self, job: &JobRecord) -> bool {
        match (&job.array, &self.indices) {
            (None, indices) => job.id == self.id && indices.is_none(),
            (Some(array), None) => job.id == self.id || array.id == self.id,
            (Some(array), Some(indices)) => {
                array.id == self.id
                    && array
                        .members
                        .iter()
                        .any(|member| indices.contains(&member.index))
            }
        }
    }
}

/// Returns the records of the named jobs, in the order of their ids. Members that are not named are
/// left out, and so are jobs that do not exist.
pub(super) async fn fetch(client: &Client, refs: &[JobRef]) -> Result<Vec<JobRecord>, Error> {
    let mut refs_by_id: HashMap<JobId, Vec<&JobRef>> = HashMap::new();
    for job_ref in refs {
        refs_by_id.entry(job_ref.id).or_default().push(job_ref);
    }

    let ids: Vec<String> = refs_by_id.keys().map(ToString::to_string).collect();
    let mut found = BTreeMap::new();
    for chunk in ids.chunks(IDS_PER_REQUEST) {
        let filter = RecordFilter {
            ids: Some(chunk.join(",")),
            ..RecordFilter::default()
        };
        for job in client.job_records(filter).await? {
            found.insert(job.id, job);
        }
    }

    let mut jobs: Vec<JobRecord> = found.into_values().collect();
    jobs.retain_mut(|job| keep_named_members(job, &refs_by_id));
    Ok(jobs)
}

/// Returns whether anything is left of the record.
fn keep_named_members(job: &mut JobRecord, refs_by_id: &HashMap<JobId, Vec<&JobRef>>) -> bool {
    let refs_to = |id| refs_by_id.get(&id).into_iter().flatten();
    let is_named_whole = |id| refs_to(id).any(|job_ref| job_ref.indices.is_none());
    if is_named_whole(job.id) {
        return true;
    }
    let Some(array) = &mut job.array else {
        return false;
    };

    let id = array.id;
    array.members.retain(|member| {
        refs_to(id).any(|job_ref| {
            job_ref
                .indices
                .as_ref()
                .is_none_or(|indices| indices.contains(&member.index))
        })
    });
    !array.members.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_has_jobs_members_and_steps() {
        let refs = JobRef::parse_lists(&["7,8_[1,4-5%2],9_3.batch".into()]).unwrap();

        let indices: Vec<_> = refs.iter().map(|job_ref| job_ref.indices.clone()).collect();
        assert_eq!(indices, [None, Some([1, 4, 5].into()), Some([3].into())]);
        assert_eq!(refs[2].step.as_deref(), Some("batch"));
        assert_eq!(JobRef::parse_lists(&["7,8_x".into()]), Err("8_x".into()));
    }
}
