//! Reads `#PBS` directives, in Torque's form (`nodes=2:ppn=4`) and in OpenPBS's
//! (`select=2:ncpus=4`).

mod resources;

use std::slice;

use skep_model::{BatchScript, Dialect, JobGroup, MailEvent, parse_dependencies};

use super::units::pbs_date;
use super::{Directive, PLACEHOLDER, Script, Workplace, mail_address, output_path};
use crate::Cluster;
use crate::error::Result;
use resources::Resources;

const OPTIONS_WITHOUT_VALUE: &str = "fhInVxXz";
/// This clause ends the note on ignored options. `qalter` refuses such options, and leaves it out.
pub(super) const WERE_IGNORED: &str = ", and were ignored";

#[derive(Default)]
struct Reader<'a> {
    script: Script,
    resources: Resources<'a>,
    stdout: Option<String>,
    stderr: Option<String>,
    /// The value of `-j`, which sends both streams to one file.
    join: String,
    mail_to: Option<String>,
    ignored: Vec<String>,
}

pub(super) fn read(
    directives: &[Directive],
    cluster: &Cluster,
    workplace: Workplace,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let mut reader = Reader::default();
    for directive in directives {
        let mut words = directive.words.iter();
        while let Some(word) = words.next() {
            let (option, value) = parse_option(directive, word, &mut words)?;
            reader.apply_option(directive, option, value, cluster)?;
        }
    }
    reader.finish(cluster, workplace, notes)
}

/// Returns the letter of the option in `word`, and its value, which may be the next of the `rest`.
fn parse_option<'a>(
    directive: &Directive,
    word: &'a str,
    rest: &mut slice::Iter<'a, String>,
) -> Result<(char, &'a str)> {
    let Some(body) = word.strip_prefix('-') else {
        return Err(directive.refusal(format!("\"{word}\" is not an option; a list has no spaces")));
    };
    let mut letters = body.chars();
    let option = match letters.next() {
        None => return Err(directive.refusal("a hyphen has no option after it")),
        Some('-') => return Err(directive.refusal(format!("\"{word}\" is not an option of PBS"))),
        Some(option) => option,
    };

    let attached = letters.as_str();
    if !attached.is_empty() || OPTIONS_WITHOUT_VALUE.contains(option) {
        return Ok((option, attached));
    }
    match rest.next() {
        Some(value) => Ok((option, value)),
        None => Err(directive.refusal(format!("-{option} needs a value"))),
    }
}

impl<'a> Reader<'a> {
    fn apply_option(
        &mut self,
        directive: &'a Directive,
        option: char,
        value: &str,
        cluster: &Cluster,
    ) -> Result<()> {
        let spec = &mut self.script.spec;
        let shown = format!("-{option} {value}");
        let shown = shown.trim_end();
        let refused = |why: &str| Err(directive.refusal(format!("\"{shown}\" {why}")));

        match option {
            'N' => spec.name = Some(value.into()),
            'q' => {
                let queue = value.split('@').next();
                spec.queue = queue.filter(|queue| !queue.is_empty()).map(Into::into);
            }
            'o' => self.stdout = Some(value.into()),
            'e' => self.stderr = Some(value.into()),
            'j' => self.join = value.into(),
            'd' | 'w' => self.script.folder = Some(value.into()),
            'S' => self.script.shell = shell_name(value),
            'F' => spec.args = shlex::split(value),
            'l' => self.resources.add_list(directive, value),
            'v' => spec.env.get_or_insert_default().extend(variables(value)),
            't' | 'J' => {
                value
                    .parse::<JobGroup>()
                    .map_err(|cause| directive.unreadable(cause))?;
                spec.array = Some(value.into());
            }
            'h' if value.is_empty() => spec.hold = Some(true),
            'n' => spec.exclusive = Some(value != "n"),
            'A' => spec.group = Some(value.into()),
            'a' => match pbs_date(value, &cluster.now) {
                None => return refused("is not a time of the form [[[[CC]YY]MM]DD]hhmm[.SS]"),
                start => spec.earliest_start = start,
            },
            'W' => return self.apply_attributes(directive, value),
            'I' | 'x' => {
                return refused("asks for an interactive job, which only \"qsub -I\" starts");
            }
            'X' => return refused("asks for X11 forwarding, which Skep does not have"),
            'L' if value.contains("gpus") => {
                return refused("counts GPUs by the task. Use -l nodes=1:gpus=1");
            }
            'r' if matches!(value, "y" | "n") => spec.requeue = Some(value == "y"),
            // The client deals with -V and -z, and the other two ask for what happens anyway.
            'V' | 'z' | 'r' | 'k' => {}
            'm' if value.chars().all(|letter| "abefnpj".contains(letter)) => {
                spec.mail = Some(mail_events(value));
            }
            'M' => self.mail_to = Some(value.into()),
            _ => self.ignored.push(directive.locate(shown)),
        }
        Ok(())
    }

    /// `-W` takes a list of attributes, in which a dependency has commas of its own.
    fn apply_attributes(&mut self, directive: &Directive, list: &str) -> Result<()> {
        let spec = &mut self.script.spec;
        let mut previous_name = "";
        for item in list.split(',') {
            let (name, value) = item.split_once('=').unwrap_or((previous_name, item));
            previous_name = name;
            match name {
                "depend" => {
                    let dependencies =
                        parse_dependencies(value).map_err(|cause| directive.unreadable(cause))?;
                    spec.depends_on.get_or_insert_default().extend(dependencies);
                }
                "group_list" => spec.group = value.split('@').next().map(Into::into),
                // This is how Maui names a reservation.
                "x" if let Some((_, name)) = value.split_once("ADVRES:") => {
                    spec.reservation = Some(name.into());
                }
                "stagein" | "stageout" => {
                    return Err(directive.refusal(format!(
                        "\"-W {item}\" copies files between hosts. Upload them with the job \
                         instead"
                    )));
                }
                _ => self.ignored.push(directive.locate(&format!("-W {item}"))),
            }
        }
        Ok(())
    }

    fn finish(
        mut self,
        cluster: &Cluster,
        workplace: Workplace,
        notes: &mut Vec<String>,
    ) -> Result<Script> {
        let mut script = self.script;
        let ignored_resources = self.resources.apply(&mut script, cluster, notes)?;
        self.ignored.extend(ignored_resources);
        if let Some(list) = &self.mail_to {
            script.spec.mail_to = mail_address(list, notes);
        }

        let mut stdout = output_pattern(self.stdout.as_deref(), 'o', cluster, workplace, notes);
        let mut stderr = output_pattern(self.stderr.as_deref(), 'e', cluster, workplace, notes);
        match self.join.as_str() {
            "oe" => stderr = stdout.clone(),
            "eo" => stdout = stderr.clone(),
            _ => {}
        }
        script.batch = Some(BatchScript::new(Dialect::Pbs, stdout, stderr));

        if !self.ignored.is_empty() {
            notes.push(format!(
                "These PBS options have no meaning here{WERE_IGNORED}: {}.",
                self.ignored.join(", ")
            ));
        }
        Ok(script)
    }
}

/// Sites keep their shells in different places, so only the name of the first in the list is kept.
fn shell_name(list: &str) -> Option<String> {
    let path = list.split(['@', ',']).next()?;
    path.rsplit('/').next().map(Into::into)
}

/// Reads the names and values of `-v`. A comma within quotes is part of a value.
fn variables(list: &str) -> impl Iterator<Item = (String, String)> {
    let mut is_quoted = false;
    let items = list.split(move |character| {
        is_quoted ^= matches!(character, '"' | '\'');
        character == ',' && !is_quoted
    });
    items
        .filter_map(|item| item.split_once('='))
        .map(|(name, value)| {
            (
                name.trim().to_owned(),
                value.trim_matches(['"', '\'']).to_owned(),
            )
        })
}

fn mail_events(letters: &str) -> Vec<MailEvent> {
    let mut events = Vec::new();
    if letters.contains('b') {
        events.push(MailEvent::Begin);
    }
    if letters.contains('e') {
        events.push(MailEvent::End);
    }
    if letters.contains(['a', 'f']) {
        events.push(MailEvent::Fail);
    }
    events
}

/// Turns the value of `-o` or `-e` into the pattern of an output file. `letter` is the option's
/// own, which is also in the file's default name.
fn output_pattern(
    given: Option<&str>,
    letter: char,
    cluster: &Cluster,
    workplace: Workplace,
    notes: &mut Vec<String>,
) -> Option<String> {
    let without_host = given
        .and_then(|path| path.rsplit(':').next())
        .unwrap_or_default();
    let mut pattern = without_host.replace('%', "%%");
    for (name, value) in [
        ("PBS_JOBID", "%A.skep"),
        ("PBS_JOBNAME", PLACEHOLDER),
        ("PBS_O_WORKDIR", "."),
    ] {
        pattern = pattern
            .replace(&format!("${{{name}}}"), value)
            .replace(&format!("${name}"), value);
    }

    let path = output_path(&pattern, cluster, workplace, notes)?;
    let default_name = format!("{PLACEHOLDER}.{letter}%A");
    if path == "." {
        Some(default_name)
    } else if path.is_empty() || path.ends_with('/') {
        Some(path + &default_name)
    } else {
        Some(path)
    }
}
