//! The start of a file, as a page can show it.

use skep_engine::Download;
use skep_model::FilePath;
use skep_protocol::transfer::Wanted;

const MAX_BYTES: u64 = 256 << 10;
const MAX_ROWS: usize = 500;
const MAX_COLUMNS: usize = 60;

/// Each says whether the file has more than is shown.
pub(crate) enum Preview {
    Image,
    Text(String, bool),
    Table(Vec<Vec<String>>, bool),
    Binary,
}

fn table(text: &str, is_cut: bool) -> Preview {
    // Where a comma marks decimals, spreadsheets save with semicolons.
    let titles = text.lines().next().unwrap_or_default();
    let delimiter = [b'\t', b';', b',']
        .into_iter()
        .max_by_key(|&mark| titles.matches(char::from(mark)).count());
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter.unwrap_or(b','))
        .from_reader(text.as_bytes());
    let mut rows: Vec<_> = reader
        .into_records()
        .map_while(Result::ok)
        .take(MAX_ROWS + 1)
        .collect();
    let is_cut = is_cut || rows.len() > MAX_ROWS;
    // The last may have lost its end.
    rows.truncate(rows.len().saturating_sub(usize::from(is_cut)).max(1));
    let is_wide = rows.iter().any(|row| row.len() > MAX_COLUMNS);
    Preview::Table(
        rows.iter()
            .map(|row| row.iter().take(MAX_COLUMNS).map(String::from).collect())
            .collect(),
        is_cut || is_wide,
    )
}

impl Preview {
    pub fn wanted() -> Wanted {
        Wanted::first_bytes(MAX_BYTES)
    }

    pub async fn of(path: &FilePath, file: Download) -> std::io::Result<Self> {
        if path.image_type().is_some() {
            return Ok(Self::Image);
        }
        let is_cut = file.served.size > MAX_BYTES;
        let start = file.read(MAX_BYTES).await?;
        let text = encoding_rs::UTF_8.decode(&start).0;
        Ok(match &*path.stem_and_extension().1.to_lowercase() {
            _ if text.contains('\0') => Self::Binary,
            "csv" | "tsv" if !text.trim().is_empty() => table(&text, is_cut),
            _ => Self::Text(text.into_owned(), is_cut),
        })
    }
}
