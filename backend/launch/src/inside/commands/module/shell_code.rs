//! Writes the shell code that carries out one call of `module` or `ml`.

use std::path::Path;

use shlex::QuoteError;
use skep_model::MpiRequest;

use super::site::{STARTED_VARIABLE, Site};
use crate::image::BIN;

/// `ml` passes a line with one of these words on to `module`. In any other line, the words are modules.
const SUBCOMMANDS: &[&str] = &[
    "add",
    "av",
    "avail",
    "del",
    "describe",
    "disable",
    "display",
    "help",
    "is-avail",
    "is-loaded",
    "key",
    "keyword",
    "li",
    "list",
    "load",
    "overview",
    "purge",
    "refresh",
    "reload",
    "reset",
    "restore",
    "rm",
    "save",
    "savelist",
    "show",
    "spider",
    "sw",
    "swap",
    "switch",
    "try-add",
    "try-load",
    "unload",
    "unuse",
    "update",
    "use",
    "whatis",
];

/// Turns `ml gcc -intel` and the like into calls of `module`.
pub(super) fn for_ml(words: &[String]) -> Result<String, QuoteError> {
    let is_for_module =
        |word: &String| SUBCOMMANDS.contains(&word.as_str()) || word.starts_with("--");
    if words.is_empty() {
        return Ok("module list".into());
    }
    if words.iter().any(is_for_module) {
        return Ok(format!("module {}", quoted(words)?));
    }

    let mut unloads = Vec::new();
    let mut loads = Vec::new();
    for word in words {
        match word.strip_prefix('-') {
            Some(name) => unloads.push(format!("module unload {}", shlex::try_quote(name)?)),
            None => loads.push(format!("module load {}", shlex::try_quote(word)?)),
        }
    }
    Ok([unloads, loads].concat().join(" && "))
}

pub(super) fn for_module(site: &Site, words: &[String]) -> Result<String, QuoteError> {
    let stand_in = format!("{BIN}/module {}", quoted(words)?);
    let Some(program) = &site.program else {
        return Ok(stand_in);
    };
    if !site.has_module_files() && !adds_module_files(words) {
        return Ok(stand_in);
    }

    let program = shlex::try_quote(program)?;
    let call = |arguments: &str| {
        format!("eval \"$({program} \"${{BASH_VERSION:+ba}}sh\" {arguments} || echo false)\"")
    };
    let real = call(&quoted(words)?);

    let command = match words {
        // A script from another site may name an MPI that is no module here. It gets the nearest MPI.
        [verb, name] if is_load(verb) && names_mpi(name) => {
            let is_available = call(&format!("is-avail {}", shlex::try_quote(name)?));
            format!("if {is_available}; then {real}; else {stand_in}; fi")
        }
        // A compiler's module can make an MPI's module available. So the modules are loaded one by
        // one, which is what `ml` does with a list of names.
        [verb, names @ ..] if is_load(verb) && are_plain_names_with_an_mpi(names) => {
            return for_ml(names);
        }
        _ => real,
    };

    // Our own mpirun and srun must stay first on the path, also for the programs that a script calls.
    Ok(format!(
        "export MODULEPATH={} {STARTED_VARIABLE}=1\n\
         {{ {command}; }} && case $PATH in {BIN}:*) ;; *) PATH={BIN}:$PATH ;; esac",
        shlex::try_quote(&site.folders.join(":"))?
    ))
}

fn is_load(verb: &str) -> bool {
    verb == "load" || verb == "add"
}

fn names_mpi(module: &str) -> bool {
    MpiRequest::parse(module).is_some()
}

fn are_plain_names_with_an_mpi(words: &[String]) -> bool {
    let has_option = words.iter().any(|word| word.starts_with('-'));
    !has_option && words.iter().any(|word| names_mpi(word))
}

/// Whether this is a `module use` of a folder that exists. One from another site does not.
fn adds_module_files(words: &[String]) -> bool {
    let [verb, folders @ ..] = words else {
        return false;
    };
    verb == "use" && folders.iter().any(|folder| Path::new(folder).is_dir())
}

fn quoted(words: &[String]) -> Result<String, QuoteError> {
    shlex::try_join(words.iter().map(String::as_str))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ml_unloads_before_it_loads_and_keeps_names_as_text() {
        let code = |words: &[&str]| {
            for_ml(&Vec::from_iter(words.iter().map(ToString::to_string))).unwrap()
        };
        assert_eq!(code(&[]), "module list");
        assert_eq!(code(&["-t", "av"]), "module -t av");
        assert_eq!(
            code(&["gcc", "-intel", "a;b"]),
            "module unload intel && module load gcc && module load 'a;b'"
        );
    }
}
