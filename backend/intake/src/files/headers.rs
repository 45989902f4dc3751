//! Makes headers findable by the names that other systems accept for them.

use std::collections::BTreeMap;

use skep_model::FilePath;

use super::input::in_folder;
use crate::Input;
use crate::error::{Result, listed};
use crate::project::{Project, source};

/// Windows and macOS find `Utils.h` as `utils.h`, and Windows takes a backslash. Such a header gets
/// a copy under the name by which it is included. `inputs` are sorted by path, and stay so.
pub(super) fn copy_to_included_names(
    inputs: &mut Vec<Input>,
    notes: &mut Vec<String>,
) -> Result<()> {
    let mut headers: BTreeMap<String, Vec<&Input>> = BTreeMap::new();
    for header in inputs.iter().filter(|input| source::is_header(&input.path)) {
        let lowercase_name = header.path.file_name().to_lowercase();
        headers.entry(lowercase_name).or_default().push(header);
    }
    if headers.is_empty() {
        return Ok(());
    }

    let project = Project::new(inputs);
    let mut copies = BTreeMap::new();
    for source in project.sources()? {
        for name in &source.includes {
            let last_part = name.rsplit(['/', '\\']).next().unwrap_or(name);
            let Some([header]) = headers.get(&last_part.to_lowercase()).map(Vec::as_slice) else {
                continue;
            };
            let wanted = if name.contains('\\') {
                in_folder(source.path.parent(), name)
            } else {
                in_folder(header.path.parent(), last_part)
            };
            if let Ok(path) = wanted.parse::<FilePath>()
                && project.get(path.as_str()).is_none()
            {
                let mut copy = (*header).clone();
                copy.path = path.clone();
                copies.insert(path, copy);
            }
        }
    }

    if !copies.is_empty() {
        notes.push(format!(
            "Headers were copied to the names by which they are included: {}.",
            listed(copies.keys())
        ));
        inputs.extend(copies.into_values());
        inputs.sort_by(|left, right| left.path.cmp(&right.path));
    }
    Ok(())
}
