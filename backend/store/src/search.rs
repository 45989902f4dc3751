//! Searches without regard to letter case. SQLite's `LIKE` does that only from A to Z.

/// Returns a pattern for `GLOB` that matches any text with `part` in it, in any letter case.
pub(crate) fn containing(part: &str) -> String {
    let mut pattern = String::from("*");
    for character in part.chars() {
        let mut forms = vec![character];
        forms.extend(single(character.to_uppercase()));
        forms.extend(
            forms
                .clone()
                .into_iter()
                .filter_map(|form| single(form.to_lowercase())),
        );
        // Greek has a second small sigma, for the end of a word.
        if forms.contains(&'σ') {
            forms.push('ς');
        }

        if forms.iter().any(|&form| form != character) || "*?[".contains(character) {
            pattern += &format!("[{}]", String::from_iter(forms));
        } else {
            pattern.push(character);
        }
    }
    pattern + "*"
}

/// Some letters become several in the other case, as ß does. Those match only themselves.
fn single(mut characters: impl ExactSizeIterator<Item = char>) -> Option<char> {
    if characters.len() == 1 {
        characters.next()
    } else {
        None
    }
}
