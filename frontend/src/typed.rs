//! Forms as they were typed, and the reading of them.

use std::collections::BTreeMap;

use skep_engine::Error;
use skep_model::{
    Invalid, JobSpec, ScalingSpec, parse_dependencies, parse_duration, parse_memory_mb, parse_names, parse_time,
};

/// The form's fields exactly as they were typed, so that a refusal can show them again.
#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Typed(pub BTreeMap<String, String>);

impl Typed {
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
            text.parse()
                .map_err(|_| Error::invalid(format!("\"{text}\" is not a number for {}.", name.replace('_', " "))))
        };
        self.given(name).map(parse).transpose()
    }

    pub fn names<T: std::str::FromStr<Err = Invalid>>(&self, name: &str) -> skep_engine::Result<Vec<T>> {
        Ok(parse_names(self.get(name))?)
    }

    pub fn duration(&self, name: &str) -> skep_engine::Result<Option<u32>> {
        Ok(self.given(name).map(parse_duration).transpose()?)
    }

    /// In the form's zone, which is the browser's unless it was changed.
    pub fn now(&self) -> skep_engine::Result<jiff::Zoned> {
        Ok(jiff::Zoned::now().with_time_zone(skep_engine::time_zone(self.given("time_zone"))?))
    }

    fn scaling(&self) -> skep_engine::Result<ScalingSpec> {
        Ok(ScalingSpec { sizes: None, repeats: self.number("repeats")? })
    }

    pub fn to_spec(&self) -> skep_engine::Result<JobSpec> {
        let text = |name| self.given(name).map(str::to_owned);
        let list = |name| {
            self.given(name)
                .map(|text| text.split([',', ' ']).filter(|item| !item.is_empty()).map(Into::into).collect())
        };
        let split = |words: &str| {
            shlex::split(words).ok_or_else(|| Error::invalid(format!("A quote is never closed in: {words}")))
        };
        let variable = |pair: String| match pair.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => Err(Error::invalid(format!("Write the variable \"{pair}\" as NAME=VALUE."))),
        };
        Ok(JobSpec {
            name: text("name"),
            main: text("main"),
            root: text("root"),
            program: text("program"),
            folder: text("folder"),
            mpi: text("mpi"),
            env: self.given("env").map(|pairs| split(pairs)?.into_iter().map(variable).collect()).transpose()?,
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
            scaling: self.has("scaling").then(|| self.scaling()).transpose()?,
            strict: (self.get("checks") == "strict").then_some(true),
            watch: (self.get("checks") == "off").then_some(false),
            mail: self.given("mail").map(|events| events.split(' ').flat_map(str::parse).collect()),
            labels: list("labels"),
            hosts: list("hosts"),
            exclusive: self.has("exclusive").then_some(true),
            hold: self.has("hold").then_some(true),
            earliest_start: self
                .given("begin")
                .map(|text| skep_engine::Result::Ok(parse_time(text, &self.now()?)?))
                .transpose()?,
            depends_on: self.given("depend").map(parse_dependencies).transpose()?,
            ..JobSpec::default()
        })
    }
}
