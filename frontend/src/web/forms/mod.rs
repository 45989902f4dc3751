//! Forms as they were typed, and the reading of them.

mod changes;

use std::collections::BTreeMap;

use skep_engine::Error;
use skep_model::{
    Invalid, JobSpec, ScalingSpec, parse_dependencies, parse_duration, parse_memory_mb,
    parse_names, parse_time,
};

pub(crate) use changes::Presence;

/// The form's fields exactly as they were typed, so that a refusal can show them again.
#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Typed(pub BTreeMap<String, String>);

impl Typed {
    pub fn from_fields<const N: usize>(fields: [(&str, String); N]) -> Self {
        Self(
            fields
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|text| !text.is_empty())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.given(name).is_some())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> skep_engine::Result<Option<T>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| {
                Error::invalid(format!(
                    "\"{text}\" is not a number for {}.",
                    name.replace('_', " ")
                ))
            })
        };
        self.given(name).map(parse).transpose()
    }

    pub fn names<T: std::str::FromStr<Err = Invalid>>(
        &self,
        name: &str,
    ) -> skep_engine::Result<Vec<T>> {
        Ok(parse_names(self.get(name))?)
    }

    pub fn duration(&self, name: &str) -> skep_engine::Result<Option<u32>> {
        Ok(self.given(name).map(parse_duration).transpose()?)
    }

    /// In the form's zone, which is the browser's unless it was changed.
    pub fn now(&self) -> skep_engine::Result<jiff::Zoned> {
        Ok(jiff::Zoned::now().with_time_zone(skep_engine::time_zone(self.given("time_zone"))?))
    }

    /// The fields that the editor offers, as they would be typed for this spec.
    pub fn of_spec(spec: &JobSpec) -> Self {
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let checks = match (spec.strict, spec.watch) {
            (Some(true), _) => "strict",
            (_, Some(false)) => "off",
            _ => "usual",
        };
        let variables: Vec<String> = spec
            .env
            .iter()
            .flatten()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let fields = [
            ("ranks", number(spec.ranks)),
            ("nodes", number(spec.nodes)),
            (
                "time",
                spec.time_limit_s.map(|seconds| format!("{seconds}s")),
            ),
            (
                "args",
                shlex::try_join(spec.args.iter().flatten().map(String::as_str)).ok(),
            ),
            ("checks", Some(checks.into())),
            ("mpi", spec.mpi.clone()),
            ("threads", number(spec.threads)),
            ("memory", spec.memory_mb.map(|memory| format!("{memory}M"))),
            ("queue", spec.queue.clone()),
            (
                "env",
                shlex::try_join(variables.iter().map(String::as_str)).ok(),
            ),
            ("main", spec.main.clone()),
            ("root", spec.root.clone()),
            ("program", spec.program.clone()),
            ("stdin", spec.stdin.clone()),
            ("build", spec.build.clone()),
            ("command", spec.command.clone()),
        ];
        Self(
            fields
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                .collect(),
        )
    }

    fn scaling(&self) -> skep_engine::Result<ScalingSpec> {
        Ok(ScalingSpec {
            sizes: None,
            repeats: self.number("repeats")?,
        })
    }

    pub fn to_spec(&self) -> skep_engine::Result<JobSpec> {
        let text = |name| self.given(name).map(str::to_owned);
        let list = |name| {
            self.given(name).map(|text| {
                text.split([',', ' '])
                    .filter(|item| !item.is_empty())
                    .map(Into::into)
                    .collect()
            })
        };
        let split = |words: &str| {
            shlex::split(words)
                .ok_or_else(|| Error::invalid(format!("A quote is never closed in: {words}")))
        };
        let variable = |pair: String| match pair.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(Error::invalid(format!(
                "Write the variable \"{pair}\" as NAME=VALUE."
            ))),
        };
        let is_strict = self.get("checks") == "strict";
        let is_unwatched = self.get("checks") == "off";
        // Left out, these two would be taken from the template.
        let overrides_template = self.given("template").is_some() && self.given("checks").is_some();

        Ok(JobSpec {
            name: text("name"),
            main: text("main"),
            root: text("root"),
            program: text("program"),
            folder: text("folder"),
            template: text("template"),
            mpi: text("mpi"),
            env: self
                .given("env")
                .map(|pairs| split(pairs)?.into_iter().map(variable).collect())
                .transpose()?,
            ranks: self.number("ranks")?,
            nodes: self.number("nodes")?,
            threads: self.number("threads")?,
            time_limit_s: self.duration("time")?,
            memory_mb: self.given("memory").map(parse_memory_mb).transpose()?,
            args: self.given("args").map(split).transpose()?,
            stdin: text("stdin"),
            build: text("build"),
            command: text("command"),
            queue: text("queue"),
            reservation: text("reservation"),
            group: text("group"),
            array: text("array"),
            signal: text("signal"),
            scaling: self.has("scaling").then(|| self.scaling()).transpose()?,
            strict: (is_strict || overrides_template).then_some(is_strict),
            watch: (is_unwatched || overrides_template).then_some(!is_unwatched),
            mail: self
                .given("mail")
                .map(|events| events.split(' ').flat_map(str::parse).collect()),
            labels: list("labels"),
            hosts: list("hosts"),
            exclusive: self.has("exclusive").then_some(true),
            hold: self.has("hold").then_some(true),
            requeue: self.has("requeue").then_some(true),
            inherit: self.has("no_inherit").then_some(false),
            rebuild: self.has("rebuild").then_some(true),
            earliest_start: self
                .given("begin")
                .map(|text| skep_engine::Result::Ok(parse_time(text, &self.now()?)?))
                .transpose()?,
            depends_on: self.given("depend").map(parse_dependencies).transpose()?,
            ..JobSpec::default()
        })
    }
}
