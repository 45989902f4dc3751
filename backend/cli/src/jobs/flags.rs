//! Makes a flag for each field of a spec, from the model's list of [`FIELDS`].

use std::marker::PhantomData;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use jiff::Zoned;
use skep_model::spec::{FIELDS, Field, InputKind, Scope, Section};
use skep_model::{Invalid, JobSpec};

/// A kind of request, which decides what fields have flags.
pub trait Request {
    const SCOPE: Scope;

    fn takes(field: &Field) -> bool {
        field.scope <= Self::SCOPE
    }
}

pub enum ForSubmit {}
pub enum ForRerun {}
pub enum ForChange {}

impl Request for ForSubmit {
    const SCOPE: Scope = Scope::Submit;
}

impl Request for ForRerun {
    const SCOPE: Scope = Scope::Rerun;
}

impl Request for ForChange {
    const SCOPE: Scope = Scope::Change;
}

/// The flags for the fields that a request may give. A command flattens this into its arguments.
pub struct SpecFlags<R> {
    spec: Box<JobSpec>,
    request: PhantomData<R>,
}

impl<R: Request> SpecFlags<R> {
    pub fn into_spec(self) -> JobSpec {
        *self.spec
    }

    fn fields() -> impl Iterator<Item = &'static Field> {
        FIELDS.iter().filter(|field| R::takes(field))
    }
}

impl<R: Request> clap::Args for SpecFlags<R> {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(Self::fields().flat_map(arguments_for))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<R: Request> clap::FromArgMatches for SpecFlags<R> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self {
            spec: Box::default(),
            request: PhantomData,
        };
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        let now = Zoned::now();
        for field in Self::fields() {
            if let Some(text) = given_text(field, matches) {
                field
                    .read(&mut self.spec, &text, &now)
                    .map_err(|error| clap::Error::raw(ErrorKind::ValueValidation, error))?;
            }
        }
        Ok(())
    }
}

fn arguments_for(field: &'static Field) -> Vec<Arg> {
    if field.is_on_by_default {
        // The plain flag is needed only to overrule a template or an earlier job, so it is hidden.
        let turn_on = Arg::new(field.name)
            .long(field.name)
            .action(ArgAction::SetTrue)
            .hide(true);
        let turn_off = Arg::new(negated_name(field))
            .long(negated_name(field))
            .action(ArgAction::SetTrue)
            .overrides_with(field.name)
            .help(field.help)
            .help_heading(heading(field.section));
        return vec![turn_on, turn_off];
    }

    let mut argument = Arg::new(field.name)
        .help(field.help)
        .help_heading(heading(field.section))
        .value_name(field.value_name);
    argument = if field.is_trailing {
        argument.last(true).num_args(1..)
    } else {
        argument
            .long(field.name)
            .short(field.short_flag)
            .aliases(field.alias)
    };

    let check = move |value: &str| check_value(field, value);
    argument = match field.input {
        InputKind::Text | InputKind::Number => argument.value_parser(check),
        InputKind::List | InputKind::Words => {
            argument.value_parser(check).action(ArgAction::Append)
        }
        InputKind::Switch => argument
            .value_parser(value_parser!(bool))
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .hide_possible_values(true),
    };
    vec![argument]
}

fn negated_name(field: &Field) -> String {
    format!("no-{}", field.name)
}

/// Returns the heading in `--help`. The basic flags come first, among the command's own.
fn heading(section: Section) -> Option<&'static str> {
    match section {
        Section::Basic => None,
        Section::Scheduling => Some("Where and when it starts"),
        Section::Running => Some("How it runs"),
        Section::Building => Some("Files and building"),
    }
}

/// Tries one value while the command line is parsed, so that a refusal names the flag.
fn check_value(field: &Field, value: &str) -> Result<String, Invalid> {
    field.read(
        &mut JobSpec::default(),
        &as_field_text(field, &[value]),
        &Zoned::now(),
    )?;
    Ok(value.to_owned())
}

/// Returns the text that the command line gives for a field, if it gives any.
fn given_text(field: &Field, matches: &ArgMatches) -> Option<String> {
    if field.is_on_by_default {
        let is_turned_on = matches.get_flag(field.name);
        let is_turned_off = matches.get_flag(&negated_name(field));
        return (is_turned_on || is_turned_off).then(|| is_turned_on.to_string());
    }
    if field.input == InputKind::Switch {
        return matches.get_one::<bool>(field.name).map(bool::to_string);
    }

    let values: Vec<&str> = matches
        .get_many::<String>(field.name)?
        .map(String::as_str)
        .collect();
    Some(as_field_text(field, &values))
}

/// Joins the values of a repeated flag into the one text that a form would have for the field.
fn as_field_text(field: &Field, values: &[&str]) -> String {
    if field.input == InputKind::Words {
        // Only a NUL cannot be quoted, and a command line cannot hold one.
        shlex::try_join(values.iter().copied()).unwrap_or_default()
    } else {
        values.join(",")
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn parse<R: Request>(words: &[String]) -> Result<JobSpec, clap::Error> {
        let command = SpecFlags::<R>::augment_args(clap::Command::new("skep").no_binary_name(true));
        let matches = command.try_get_matches_from(words)?;
        Ok(SpecFlags::<R>::from_arg_matches(&matches)?.into_spec())
    }

    fn parse_line<R: Request>(line: &str) -> Result<Value, ErrorKind> {
        match parse::<R>(&shlex::split(line).unwrap()) {
            Ok(spec) => Ok(serde_json::to_value(spec).unwrap()),
            Err(error) => Err(error.kind()),
        }
    }

    fn any_spec() -> impl Strategy<Value = JobSpec> {
        prop::collection::vec(any::<usize>(), FIELDS.len()).prop_map(|choices| {
            let now = "2027-01-05T13:00+01:00[+01:00]".parse().unwrap();
            let mut choices = choices.into_iter();
            JobSpec::example(&now, |count| choices.next().unwrap() % count)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_spec_is_read_back_from_its_flags_and_then_from_json(spec in any_spec()) {
            let mut words = spec.flags();
            if let Some(args) = &spec.args {
                words.push("--".into());
                words.extend(args.iter().cloned());
            }
            let parsed = parse::<ForSubmit>(&words).unwrap();
            prop_assert_eq!(&parsed, &spec);

            let json = serde_json::to_vec(&parsed).unwrap();
            prop_assert_eq!(JobSpec::from_json(&json), Ok(spec));
        }
    }

    #[test]
    fn a_repeated_flag_adds_to_a_list_or_to_the_variables() {
        let parsed = parse_line::<ForSubmit>("--label a,b --labels c -e 'A=1 2' -e B=x,y");
        let expected = json!({"labels": ["a", "b", "c"], "env": {"A": "1 2", "B": "x,y"}});
        assert_eq!(parsed, Ok(expected));
    }

    #[test]
    fn a_switch_takes_a_value_only_after_an_equals_sign() {
        let parsed = parse_line::<ForSubmit>("--exclusive=false --strict -n 2");
        assert_eq!(
            parsed,
            Ok(json!({"exclusive": false, "strict": true, "ranks": 2}))
        );
    }

    #[test]
    fn the_later_of_two_opposite_switches_wins() {
        let turned_on = parse_line::<ForRerun>("--no-watch --watch");
        assert_eq!(turned_on, Ok(json!({"watch": true})));
        let turned_off = parse_line::<ForRerun>("--watch --no-watch");
        assert_eq!(turned_off, Ok(json!({"watch": false})));
    }

    #[test]
    fn an_empty_value_takes_a_request_away() {
        let parsed = parse_line::<ForChange>("--hosts '' --reservation ''");
        assert_eq!(parsed, Ok(json!({"hosts": [], "reservation": ""})));
    }

    #[test]
    fn a_field_beyond_the_scope_has_no_flag() {
        assert_eq!(
            parse_line::<ForChange>("--strict"),
            Err(ErrorKind::UnknownArgument)
        );
        assert_eq!(
            parse_line::<ForRerun>("--template lab"),
            Err(ErrorKind::UnknownArgument)
        );
    }

    #[test]
    fn a_refusal_names_the_flag() {
        let refusal = parse::<ForSubmit>(&["--time=10".into()])
            .unwrap_err()
            .to_string();
        assert!(
            refusal.contains("--time") && refusal.contains("needs a unit"),
            "{refusal}"
        );
    }
}
