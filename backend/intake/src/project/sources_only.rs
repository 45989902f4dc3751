//! Leaves only the files from which a program can be built, as a hand-in needs.

use super::Kind;
use crate::error::Result;
use crate::{Input, batch};

/// Drops compiled files, and scripts that submit or launch a job. Either would otherwise be what
/// runs, in place of the sources and under a launcher that Skep does not control.
pub fn without_launchers(inputs: Vec<Input>) -> Result<Vec<Input>> {
    let mut kept = Vec::new();
    let mut has_only_scripts = true;
    for input in inputs {
        let kind = Kind::of(&input)?;
        let is_dropped = match kind {
            Some(Kind::Binary) => true,
            Some(Kind::Script) => {
                let text = input.text()?;
                batch::dialect(&text).is_some() || batch::launches(&text).next().is_some()
            }
            _ => false,
        };
        if !is_dropped {
            has_only_scripts &= matches!(kind, Some(Kind::Script));
            kept.push(input);
        }
    }

    // Other scripts are kept for a build that may call them, and alone they have nothing to build.
    if has_only_scripts {
        kept.clear();
    }
    Ok(kept)
}
