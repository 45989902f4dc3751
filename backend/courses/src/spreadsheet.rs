//! Writes tables that are safe to open in a spreadsheet.

/// A spreadsheet takes a cell for a formula by its first character, and an apostrophe there means text.
/// Some spreadsheets split cells at a semicolon whatever the file has, so no formula may follow one either.
pub fn text_cell(text: &str) -> String {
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

pub fn write_csv<Row: IntoIterator<Item = String>>(
    titles: impl IntoIterator<Item = impl AsRef<[u8]>>,
    rows: impl Iterator<Item = Row>,
) -> Vec<u8> {
    const INFALLIBLE: &str = "each row has a cell for each title, and memory takes any write";
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(titles).expect(INFALLIBLE);
    for row in rows {
        writer.write_record(row).expect(INFALLIBLE);
    }
    writer.into_inner().expect(INFALLIBLE)
}
