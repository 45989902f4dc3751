//! The fields of a job's spec, as text in a form.
//!
//! The first page, the editor, "Run again" and "Change" all use [`JobForm`]. It reads and shows the
//! fields that [`FIELDS`] describes, so a plain new field of a spec needs no change here.

pub(super) mod change;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Zoned;
use serde::{Deserialize, Serialize};
use skep_engine::Result;
use skep_model::spec::{FIELDS, Field, InputKind, Section};
use skep_model::{JobSpec, Queue, ScalingSpec};

use crate::web::forms::{Checkbox, Input, parse};

/// The select "Checks" sets these two switches, so they have no inputs of their own.
const SET_BY_CHECKS: [&str; 2] = ["strict", "watch"];
/// These text fields take short values, and so get narrow inputs.
const SHORT_TEXTS: [&str; 2] = ["time", "memory"];

/// How closely Skep checks a job's MPI calls.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Checks {
    #[default]
    #[serde(rename = "")]
    #[strum(serialize = "")]
    NotChosen,
    Usual,
    Strict,
    Off,
}

impl Checks {
    fn of(spec: &JobSpec) -> Self {
        if spec.strict == Some(true) {
            Self::Strict
        } else if spec.watch == Some(false) {
            Self::Off
        } else {
            Self::Usual
        }
    }

    /// Sets only the switch that this choice moves from its default.
    fn apply(self, spec: &mut JobSpec) {
        match self {
            Self::Strict => spec.strict = Some(true),
            Self::Off => spec.watch = Some(false),
            Self::NotChosen | Self::Usual => {}
        }
    }

    /// Sets both switches, because one that was left out would be taken from the template or from
    /// the earlier job.
    fn overrule(self, spec: &mut JobSpec) {
        if self != Self::NotChosen {
            spec.strict = Some(self == Self::Strict);
            spec.watch = Some(self != Self::Off);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JobForm {
    checks: Checks,
    scaling: Checkbox,
    repeats: String,
    weak: Checkbox,
    /// The browser's time zone, in which the earliest start is read.
    time_zone: String,
    /// The text for each of [`FIELDS`], by the name of its input.
    #[serde(flatten)]
    texts: BTreeMap<String, String>,
}

/// Returns the name of a field's input.
fn input_name(field: &Field) -> String {
    if field.is_on_by_default {
        // A checkbox is sent only when it is ticked, so this one stands for turning the switch off.
        format!("no_{}", field.name)
    } else if field.key == "folder" {
        // Links and scripts name the folder, although its flag is `--from`.
        field.key.to_owned()
    } else {
        field.name.to_owned()
    }
}

fn field_named(name: &str) -> &'static Field {
    Field::named(name).expect("the pages name only fields that a spec has")
}

/// Returns the fields that have an input of their own.
pub(crate) fn fields_with_inputs() -> impl Iterator<Item = &'static Field> {
    FIELDS
        .iter()
        .filter(|field| !SET_BY_CHECKS.contains(&field.name))
}

/// Turns the queue's input into a select.
pub(crate) fn queue_select(input: Input, queues: &[Queue]) -> Input {
    input
        .option("", "as needed")
        .options(queues.iter().map(|queue| queue.name.as_str()))
}

impl JobForm {
    /// Returns the form as it would be filled in for this spec.
    pub fn of_spec(spec: &JobSpec) -> Self {
        let mut form = Self {
            checks: Checks::of(spec),
            ..Self::default()
        };
        if let Some(study) = &spec.scaling {
            form.scaling.is_ticked = true;
            form.repeats = skep_model::words::join(study.repeats);
            form.weak.is_ticked = study.weak == Some(true);
        }

        for field in fields_with_inputs() {
            let Some(text) = field.text(spec) else {
                continue;
            };
            if field.input != InputKind::Switch {
                form.texts.insert(input_name(field), text);
            } else if text != field.is_on_by_default.to_string() {
                form.texts.insert(input_name(field), "on".into());
            }
        }
        form
    }

    /// Returns the spec that the form asks for. A blank input leaves its field out.
    pub fn to_spec(&self) -> Result<JobSpec> {
        // A time zone that the server does not know matters only if there is a time to read.
        let now = match self.given("begin") {
            Some(_) => parse::now_in(&self.time_zone)?,
            None => Zoned::now(),
        };

        let mut spec = JobSpec::default();
        for field in fields_with_inputs() {
            if let Some(text) = self.text_to_read(field) {
                field.read(&mut spec, text, &now)?;
            }
        }

        if self.scaling.is_ticked || self.weak.is_ticked {
            spec.scaling = Some(ScalingSpec {
                sizes: None,
                repeats: parse::number(&self.repeats, "repeats")?,
                weak: self.weak.is_ticked.then_some(true),
            });
        }
        if spec.template.is_some() {
            self.checks.overrule(&mut spec);
        } else {
            self.checks.apply(&mut spec);
        }
        Ok(spec)
    }

    /// Returns the changes with which an earlier job is to be run again.
    pub fn to_rerun_changes(&self) -> Result<JobSpec> {
        let mut changes = self.to_spec()?;
        // The form shows the earlier arguments, so emptying that input removes them.
        if self.was_sent(field_named("args")) {
            changes.args.get_or_insert_default();
        }
        self.checks.overrule(&mut changes);
        Ok(changes)
    }

    /// Returns what was typed for the named field, unless that is blank.
    pub fn given(&self, name: &str) -> Option<&str> {
        parse::given(self.text(field_named(name)))
    }

    /// Forgets the choice of checks, and every field that `keep` does not want.
    pub fn retain(&mut self, keep: impl Fn(&Field) -> bool) {
        self.checks = Checks::NotChosen;
        for field in FIELDS.iter().filter(|field| !keep(field)) {
            self.texts.remove(&input_name(field));
        }
    }

    pub fn has_text_in(&self, section: Section) -> bool {
        let describes_study = self.weak.is_ticked || parse::given(&self.repeats).is_some();
        (section == Section::Running && describes_study)
            || fields_with_inputs()
                .any(|field| field.section == section && self.text_to_read(field).is_some())
    }

    fn text(&self, field: &Field) -> &str {
        self.texts
            .get(&input_name(field))
            .map_or("", String::as_str)
    }

    fn was_sent(&self, field: &Field) -> bool {
        self.texts.contains_key(&input_name(field))
    }

    /// Returns the text for [`Field::read`], if the form sets the field.
    fn text_to_read(&self, field: &Field) -> Option<&str> {
        match field.input {
            InputKind::Switch if !self.was_sent(field) => None,
            InputKind::Switch if field.is_on_by_default => Some("false"),
            InputKind::Switch => Some("true"),
            _ => parse::given(self.text(field)),
        }
    }
}

/// These make the form's inputs, filled with what was typed.
impl JobForm {
    pub fn input(&self, field: &Field) -> Input {
        let name = input_name(field);
        let text = self.text(field);
        let input = match field.input {
            InputKind::Switch => Input::checkbox(&name, field.label, self.was_sent(field).into()),
            InputKind::Number => Input {
                min: Some(1),
                ..Input::number(&name, field.label, text)
            },
            _ if SHORT_TEXTS.contains(&field.name) => Input::text(&name, field.label, text),
            _ => Input::text(&name, field.label, text).wide(),
        };
        input.placeholder(field.placeholder)
    }

    /// Returns the inputs of the small forms that run a job again, in a job's page and the editor.
    pub fn rerun_inputs(&self) -> Vec<Input> {
        vec![
            self.input(field_named("ranks")),
            self.input(field_named("args")),
            self.checks_select(false),
        ]
    }

    /// `offers_default` adds an option that leaves the choice to the template.
    pub fn checks_select(&self, offers_default: bool) -> Input {
        let mut select = Input::text("checks", "Checks", self.checks.into());
        if offers_default {
            select = select.option("", "default");
        }
        select.options([Checks::Usual, Checks::Strict, Checks::Off].map(<&str>::from))
    }

    pub fn scaling_checkbox(&self) -> Input {
        Input::checkbox("scaling", "Scaling study", self.scaling)
    }

    pub fn weak_checkbox(&self) -> Input {
        Input::checkbox("weak", "Weak scaling: the problem grows too", self.weak)
    }

    pub fn repeats_input(&self) -> Input {
        let input = Input::number("repeats", "Runs per size", &self.repeats).placeholder("3");
        Input {
            min: Some(1),
            max: Some(20),
            ..input
        }
    }
}
