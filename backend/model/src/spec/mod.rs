//! What a user asks for when they submit a job.
//!
//! Each field of a [`JobSpec`] is declared once, in `fields.rs`. That declaration gives its JSON name,
//! its flag, its place in the forms, and the syntax of its text. The command line, the forms, "Copy as"
//! and a job's history all go through [`FIELDS`], so a plain new field needs no change to them.

mod field;
mod fields;
mod syntax;

pub use field::{Field, InputKind, Scope, Section};
pub use fields::{FIELDS, JobSpec};
pub use syntax::parse_memory_mb;

use crate::Invalid;

impl JobSpec {
    /// Reads JSON. The error names the field at fault.
    pub fn from_json(json: &[u8]) -> Result<Self, Invalid> {
        let malformed =
            |cause: &dyn std::fmt::Display| Invalid(format!("The spec is malformed: {cause}."));
        // Editors on Windows start a saved spec with a byte order mark.
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let object: serde_json::Map<_, _> =
            serde_json::from_slice(json).map_err(|error| malformed(&error))?;
        serde_path_to_error::deserialize(serde_json::Value::Object(object))
            .map_err(|error| malformed(&error))
    }

    /// Returns this spec with every field that `changes` gives replaced. Environment variables are
    /// replaced one by one.
    pub fn changed_by(self, mut changes: Self) -> Self {
        if let Some(variables) = &mut changes.env {
            for (name, value) in self.env.iter().flatten() {
                variables
                    .entry(name.clone())
                    .or_insert_with(|| value.clone());
            }
        }
        changes.or(self)
    }

    /// Whether the job comes from `qsub` or from one of Slurm's commands.
    pub fn has_batch_options(&self) -> bool {
        self.qsub.is_some() || self.sbatch.is_some()
    }

    /// Whether the job works in a home folder or a group's folder, and not on a copy.
    pub fn works_in_place(&self) -> bool {
        self.in_place == Some(true) || self.is_attended()
    }

    /// Whether the job is an interactive allocation or a notebook, and so needs no program.
    pub fn is_attended(&self) -> bool {
        self.terminal == Some(true) || self.notebook == Some(true)
    }

    /// Whether the job is a notebook that starts in a folder of its owner's choice. A stray file at the
    /// top of a home folder is not meant for every notebook, but that folder's files are meant for this one.
    pub fn is_projects_notebook(&self) -> bool {
        self.notebook == Some(true)
            && self
                .folder
                .as_ref()
                .is_some_and(|folder| !folder.trim().is_empty())
    }

    /// Whether it sets only fields that may be changed while a job waits.
    pub fn has_only_changeable_fields(&self) -> bool {
        let mut rest = self.clone();
        for field in FIELDS.iter().filter(|field| field.scope == Scope::Change) {
            field.clear(&mut rest);
        }
        rest == Self::default()
    }

    /// Lists the fields that are set, for a job's history: `ranks 3; time limit 1 min 30 s`.
    pub fn describe(&self) -> String {
        let clauses: Vec<String> = FIELDS
            .iter()
            .filter_map(|field| field.describe(self))
            .collect();
        clauses.join("; ")
    }

    /// Returns the flags with which `skep run` asks for this spec. The program's arguments are not
    /// among them, since they follow a `--`.
    pub fn flags(&self) -> Vec<String> {
        let mut fields: Vec<&Field> = FIELDS.iter().filter(|field| !field.is_trailing).collect();
        fields.sort_by_key(|field| field.key);
        fields
            .into_iter()
            .flat_map(|field| field.flags(self))
            .collect()
    }

    /// Makes a spec from the fields' examples, for the tests that send specs through flags and forms.
    /// `choose(n)` returns a number below `n`.
    pub fn example(now: &jiff::Zoned, mut choose: impl FnMut(usize) -> usize) -> Self {
        let mut spec = Self::default();
        for field in FIELDS {
            // Half of the choices leave the field out.
            if let Some(text) = field.examples.get(choose(2 * field.examples.len())) {
                field
                    .read(&mut spec, text, now)
                    .expect("a field accepts its own examples");
            }
        }

        for field in FIELDS {
            if field.is_redundant_in(&spec) {
                field.clear(&mut spec);
            }
        }
        spec
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(json: &str) -> String {
        JobSpec::from_json(json.as_bytes()).unwrap_err().0
    }

    #[test]
    fn a_malformed_spec_names_the_field() {
        assert!(refusal(r#"{"rank": 2}"#).contains("unknown field `rank`"));
        assert!(refusal(r#"{"ranks": -2}"#).contains("ranks: invalid value"));
        assert!(refusal(r#"{"args": ["a", 1]}"#).contains("args[1]"));
        assert!(refusal(r#"{"ranks": 2,}"#).contains("line 1 column 13"));
        assert!(refusal("[]").contains("expected a map"));
    }

    #[test]
    fn memory_is_read_however_its_unit_is_spelt() {
        for text in ["2G", "2gb", "2 GiB", "2048M", "2048mb", "2.0g"] {
            assert_eq!(parse_memory_mb(text), Ok(2048), "{text}");
        }
        assert!(parse_memory_mb("2048").is_err());
    }

    #[test]
    fn every_example_is_read_back_from_its_own_text_and_from_json() {
        let now = "2027-01-05T13:00+01:00[+01:00]".parse().unwrap();
        for field in FIELDS {
            for example in field.examples {
                let mut spec = JobSpec::default();
                field.read(&mut spec, example, &now).unwrap();

                let mut from_text = JobSpec::default();
                field
                    .read(&mut from_text, &field.text(&spec).unwrap(), &now)
                    .unwrap();
                assert_eq!(from_text, spec, "{}", field.name);

                let json = serde_json::to_value(&spec).unwrap();
                assert!(json.get(field.key).is_some(), "{}", field.key);
                assert_eq!(JobSpec::from_json(json.to_string().as_bytes()), Ok(spec));
            }
        }
    }

    #[test]
    fn a_change_replaces_variables_one_by_one() {
        let spec = JobSpec::from_json(br#"{"ranks": 2, "env": {"A": "1", "B": "2"}}"#).unwrap();
        let changes = JobSpec::from_json(br#"{"env": {"B": "3"}}"#).unwrap();
        assert_eq!(
            spec.changed_by(changes).flags(),
            ["--env=A=1", "--env=B=3", "--ranks=2"]
        );
    }

    #[test]
    fn a_switch_at_its_default_needs_a_flag_only_to_overrule_a_template() {
        let mut spec = JobSpec::from_json(br#"{"strict": false, "watch": true}"#).unwrap();
        assert!(spec.flags().is_empty());
        spec.template = Some("lab".into());
        assert_eq!(
            spec.flags(),
            ["--strict=false", "--template=lab", "--watch"]
        );
    }

    #[test]
    fn null_means_the_default() {
        let spec = JobSpec::from_json("\u{feff}{\"args\": null, \"ranks\": null}\r\n".as_bytes());
        assert_eq!(spec, Ok(JobSpec::default()));
    }
}
