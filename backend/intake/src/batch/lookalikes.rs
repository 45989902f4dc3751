//! Names the lines of a script that look like directives and are not obeyed.

use skep_model::FilePath;

const MAX_NOTES: usize = 8;
const SLURM: &str = "SBATCH";
const PBS: &str = "PBS";
const OTHER_SYSTEMS: [(&str, &str); 8] = [
    ("BSUB", "LSF"),
    ("$", "Grid Engine"),
    ("MSUB", "Moab"),
    ("OAR", "OAR"),
    ("FLUX", "Flux"),
    ("COBALT", "Cobalt"),
    ("PJM", "PJM"),
    ("SLURM", "an old Slurm"),
];

/// Returns a note for each kind of lookalike. `obeyed` is the word of the directives that count,
/// such as `SBATCH`. It is `None` if the script has none.
pub(super) fn notes(path: &FilePath, text: &str, obeyed: Option<&str>) -> Vec<String> {
    let numbered = text.lines().zip(1..);
    let reasons =
        numbered.filter_map(|(line, number)| Some((number, why_not_obeyed(line, obeyed)?)));

    // A script for two systems has a whole block of such lines, which one note can name.
    let mut by_reason: Vec<(String, Vec<String>)> = Vec::new();
    for (number, reason) in reasons.take(100) {
        match by_reason.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, places)) => places.push(format!("line {number}")),
            None => by_reason.push((reason, vec![format!("line {number}")])),
        }
    }
    let note = |(reason, places): (String, Vec<String>)| {
        format!("Not obeyed in {path}, {}: {reason}.", places.join(", "))
    };
    by_reason.into_iter().take(MAX_NOTES).map(note).collect()
}

/// Says why the line is no directive, if it looks like one.
fn why_not_obeyed(line: &str, obeyed: Option<&str>) -> Option<String> {
    let after_hash = line.trim_start().strip_prefix('#')?;
    let from_word = after_hash.trim_start_matches([' ', '\t', '!']);
    let (word, rest) = from_word.split_at(
        from_word.find(|character: char| !character.is_alphabetic() && character != '$')?,
    );
    // This rules out prose. Two hashes are the usual way to turn a directive off, and leave no word
    // here.
    let has_option = rest
        .trim_start_matches([':', '='])
        .trim_start()
        .starts_with(['-', '–', '—']);
    if word.is_empty() || !has_option {
        return None;
    }

    let upper = word.to_uppercase();
    let is_attached = from_word.len() == after_hash.len();
    if let Some((_, system)) = OTHER_SYSTEMS
        .iter()
        .find(|(prefix, _)| *prefix == upper && is_attached)
    {
        return Some(format!(
            "#{word} is a directive of {system}, and Skep reads only #SBATCH and #PBS"
        ));
    }

    let is_near = |(known, max_typos): &(&str, usize)| {
        strsim::damerau_levenshtein(known, &upper) <= *max_typos
    };
    let (meant, _) = [(SLURM, 2), (PBS, 1)].into_iter().find(is_near)?;

    if word != meant && !is_attached {
        // "# sbatch --hold job.sh" says how to submit the script.
        None
    } else if word != meant {
        Some(format!("#{word} is not a directive; write #{meant}"))
    } else if !is_attached {
        Some(format!("nothing may stand between # and {meant}"))
    } else if let Some(obeyed) = obeyed.filter(|obeyed| *obeyed != meant) {
        Some(format!(
            "#{meant} does not count in a script that is read for its #{obeyed} lines"
        ))
    } else if meant == SLURM && !line.starts_with('#') {
        Some("Slurm reads #SBATCH only at the very start of a line".into())
    } else {
        None
    }
}
