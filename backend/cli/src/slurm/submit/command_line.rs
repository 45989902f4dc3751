//! Reads the command line of `sbatch`, `salloc` or `srun` as Slurm does: short options may be
//! grouped, long ones abbreviated, and the first other word ends the options.

use skep_model::slurm_syntax::{Submitter, TakesValue};

/// An option by its long name. The value is empty if none was given.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Setting {
    pub name: &'static str,
    pub value: String,
}

impl Setting {
    pub fn as_word(&self) -> String {
        if self.value.is_empty() {
            format!("--{}", self.name)
        } else {
            format!("--{}={}", self.name, self.value)
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct CommandLine {
    /// A setting overrides any earlier one that has the same name.
    pub settings: Vec<Setting>,
    pub operands: Vec<String>,
}

impl CommandLine {
    /// The error is the message of `getopt`.
    pub fn parse(submitter: Submitter, words: Vec<String>) -> Result<Self, String> {
        let mut line = Self::default();
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next_if(|word| word.starts_with('-') && word != "-") {
            match word.strip_prefix("--") {
                Some("") => break,
                Some(option) => line.read_long(submitter, option, &mut words)?,
                None => line.read_short(submitter, &word[1..], &mut words)?,
            }
        }
        line.operands = words.collect();
        Ok(line)
    }

    fn read_long(
        &mut self,
        submitter: Submitter,
        word: &str,
        rest: &mut impl Iterator<Item = String>,
    ) -> Result<(), String> {
        let given = word.split('=').next().unwrap_or(word);
        let option = submitter
            .find_long(given)
            .ok_or_else(|| format!("unrecognized option '--{word}'"))?;
        let name = option.name;
        let value = match (word.split_once('='), option.takes_value) {
            (Some(_), TakesValue::Never) => {
                return Err(format!("option '--{name}' doesn't allow an argument"));
            }
            (Some((_, attached)), _) => attached.to_owned(),
            (None, TakesValue::Required) => rest
                .next()
                .ok_or_else(|| format!("option '--{name}' requires an argument"))?,
            (None, _) => String::new(),
        };
        self.set(name, value);
        Ok(())
    }

    /// Reads a group of short options. One that can take a value takes the rest of the group.
    fn read_short(
        &mut self,
        submitter: Submitter,
        letters: &str,
        rest: &mut impl Iterator<Item = String>,
    ) -> Result<(), String> {
        let mut letters = letters.chars();
        while let Some(letter) = letters.next() {
            let option = submitter
                .find_short(letter)
                .ok_or_else(|| format!("invalid option -- '{letter}'"))?;
            let value = match (option.takes_value, letters.as_str()) {
                (TakesValue::Never, _) => {
                    self.set(option.name, "");
                    continue;
                }
                (TakesValue::Required, "") => rest
                    .next()
                    .ok_or_else(|| format!("option requires an argument -- '{letter}'"))?,
                (_, attached) => attached.to_owned(),
            };
            self.set(option.name, value);
            break;
        }
        Ok(())
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.settings.push(Setting {
            name,
            value: value.into(),
        });
    }

    /// Adds a setting that any other of its name overrides.
    pub fn set_default(&mut self, name: &'static str, value: impl Into<String>) {
        self.settings.insert(
            0,
            Setting {
                name,
                value: value.into(),
            },
        );
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let setting = self.settings.iter().rfind(|setting| setting.name == name)?;
        Some(&setting.value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Removes an option, and returns its value.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let value = self.get(name).map(String::from);
        self.settings.retain(|setting| setting.name != name);
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(submitter: Submitter, line: &str) -> Result<String, String> {
        let line = CommandLine::parse(submitter, shlex::split(line).unwrap())?;
        let options: Vec<String> = line.settings.iter().map(Setting::as_word).collect();
        Ok(format!(
            "{} | {}",
            options.join(" "),
            line.operands.join(" ")
        ))
    }

    #[test]
    fn the_options_end_where_the_script_begins() {
        assert_eq!(
            parse(
                Submitter::Sbatch,
                "-HWn2 --part long --exclusive -J -x job.sh -n 3"
            )
            .unwrap(),
            "--hold --wait --ntasks=2 --partition=long --exclusive --job-name=-x | job.sh -n 3"
        );
    }

    #[test]
    fn a_letter_means_what_it_does_in_its_own_command() {
        assert_eq!(
            parse(Submitter::Srun, "-W 5 -K a").unwrap(),
            "--wait=5 --kill-on-bad-exit | a"
        );
        assert_eq!(
            parse(Submitter::Salloc, "-o a").unwrap_err(),
            "invalid option -- 'o'"
        );
    }
}
