//! Writes tables that are safe to open in a spreadsheet.

/// A spreadsheet takes a cell for a formula by its first character, and an apostrophe there means text.
/// Some spreadsheets split cells at a semicolon whatever the file has, so no formula may follow one either.
pub(crate) fn text_cell(text: &str) -> String {
    let guard = |part: &str| {
        let start = part.trim_start_matches([' ', '"']);
        if start.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            format!("'{part}")
        } else {
            part.to_owned()
        }
    };
    text.split(';').map(guard).collect::<Vec<_>>().join(";")
}

pub(crate) fn write_csv<const COLUMNS: usize>(
    titles: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> Vec<u8> {
    const INFALLIBLE: &str = "writing to memory does not fail";
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(titles).expect(INFALLIBLE);
    for row in rows {
        writer.write_record(row).expect(INFALLIBLE);
    }
    writer.into_inner().expect(INFALLIBLE)
}
