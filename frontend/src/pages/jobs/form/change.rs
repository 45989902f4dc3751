//! The form that changes a waiting job.
//!
//! Some of its inputs show the job's current values, since emptying one of them is a change. The
//! others start blank, so whatever they hold is a change.

use std::collections::BTreeMap;

use jiff::Zoned;
use serde::Deserialize;
use skep_engine::Result;
use skep_model::spec::{Field, Scope};
use skep_model::{JobSpec, Queue, words};
use skep_protocol::rest::Job;

use super::{JobForm, field_named, fields_with_inputs};
use crate::web::forms::changes::Edit;
use crate::web::forms::{FormBody, Input};
use crate::web::page::query_string;

/// Emptying the input of one of these fields takes the job's request away.
const CLEARABLE: [&str; 4] = ["labels", "hosts", "depend", "reservation"];

/// Returns the text of the inputs that show current values, by their names.
fn current_texts(job: &Job) -> BTreeMap<String, String> {
    let exclusive = if job.exclusive { "on" } else { "" };
    let texts = [
        ("name", job.name.clone()),
        ("depend", words::join(&job.depends_on)),
        ("labels", words::join(&job.labels)),
        ("hosts", words::join(&job.hosts)),
        ("reservation", words::join(&job.reservation)),
        ("group", words::join(&job.group)),
        ("exclusive", exclusive.to_owned()),
    ];
    texts
        .into_iter()
        .map(|(name, text)| (name.to_owned(), text))
        .collect()
}

/// Returns the value of the form's hidden field `original`.
pub(crate) fn original(job: &Job) -> String {
    query_string(current_texts(job))
}

pub(crate) fn inputs(job: &Job, queues: &[Queue]) -> Vec<Input> {
    let current = current_texts(job);
    let mut form = JobForm {
        texts: current.clone(),
        ..JobForm::default()
    };
    form.texts.retain(|_, text| !text.is_empty());

    let input_for = |field: &Field| {
        let input = form.input(field).class("");
        match field.name {
            "ranks" => input.placeholder(job.ranks.to_string()),
            "threads" => input.placeholder(job.threads.to_string()),
            "nodes" => Input {
                min: Some(0),
                ..input.placeholder("0 for any")
            },
            "time" => input.placeholder(words::seconds(job.time_limit_s)),
            "gpus" => {
                input.placeholder(job.gpus.as_ref().map_or("none".into(), ToString::to_string))
            }
            "begin" => input.placeholder("now, 18:00"),
            "queue" => {
                let others = queues
                    .iter()
                    .map(|queue| queue.name.as_str())
                    .filter(|name| *name != job.queue);
                input.option("", &job.queue).options(others)
            }
            "labels" | "hosts" => input,
            name if current.contains_key(name) => input.placeholder("none"),
            _ => input,
        }
    };

    let mut inputs: Vec<Input> = fields_with_inputs()
        .filter(|field| field.scope == Scope::Change)
        .map(input_for)
        .collect();
    inputs.sort_by_key(|input| (input.is_checkbox(), current.contains_key(&input.name)));
    inputs
}

#[derive(Deserialize)]
struct OriginalField {
    original: Option<String>,
}

/// Returns a spec that has only what the user has changed.
pub(crate) fn read_changes(body: &FormBody, job: &Job) -> Result<JobSpec> {
    let OriginalField { original } = body.read()?;
    let mut form: JobForm = body.read()?;
    let current = current_texts(job);

    // A browser does not send a checkbox that has been unticked.
    let mut submitted = BTreeMap::from([("exclusive".to_owned(), String::new())]);
    for name in current.keys() {
        if let Some(text) = form.texts.remove(name) {
            submitted.insert(name.clone(), text);
        }
    }
    let edit = Edit {
        original: original.as_deref(),
        submitted: &submitted,
        current: &current,
    };
    let edited = edit.changes()?;
    form.texts.extend(edited.clone());

    let mut changes = form.to_spec()?;
    changes.exclusive = edited.get("exclusive").map(|text| !text.is_empty());
    for name in CLEARABLE {
        if edited.get(name).is_some_and(String::is_empty) {
            field_named(name).read(&mut changes, "", &Zoned::now())?;
        }
    }
    Ok(changes)
}
