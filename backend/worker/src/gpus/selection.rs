//! Reads `CUDA_VISIBLE_DEVICES` and `ROCR_VISIBLE_DEVICES`.

/// Returns whether `list` has the card with this index and this UUID.
///
/// An entry is an index or the start of a UUID. As in CUDA, anything else ends the list, such as `-1`
/// or Slurm's `NoDevFiles`.
pub(super) fn lists_card(list: &str, index: usize, uuid: &str) -> bool {
    for entry in list.split(',').map(str::trim) {
        let is_match = match entry.parse::<usize>() {
            Ok(listed) => listed == index,
            Err(_) if entry.len() > "GPU-".len() && entry.starts_with("GPU-") => {
                uuid.to_lowercase().starts_with(&entry.to_lowercase())
            }
            Err(_) => return false,
        };
        if is_match {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::lists_card;

    #[test]
    fn a_list_has_indices_and_starts_of_uuids_and_ends_at_anything_else() {
        for list in ["1", "0, 1", "GPU-AB12", "GPU-ff,GPU-ab12-cd", "1,-1"] {
            assert!(lists_card(list, 1, "GPU-ab12-cd"), "{list}");
        }
        for list in ["", "0", "10", "NoDevFiles", "-1,1", "GPU-", "GPU-ab13"] {
            assert!(!lists_card(list, 1, "GPU-ab12-cd"), "{list}");
        }
    }
}
