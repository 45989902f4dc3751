//! The start of a file, in a form that a page can show.

use skep_engine::Download;
use skep_model::FilePath;
use skep_protocol::transfer::Wanted;

const MAX_BYTES: u64 = 256 << 10;
const MAX_ROWS: usize = 500;
const MAX_COLUMNS: usize = 60;

/// `is_cut` says that the file has more than is shown.
pub(super) enum Preview {
    Image,
    Text {
        text: String,
        is_cut: bool,
    },
    Table {
        rows: Vec<Vec<String>>,
        is_cut: bool,
    },
    Binary,
}

impl Preview {
    /// Returns the part of a file that [`Self::of`] needs.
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
        if text.contains('\0') {
            return Ok(Self::Binary);
        }

        let (_, extension) = path.stem_and_extension();
        let is_table = matches!(extension.to_lowercase().as_str(), "csv" | "tsv");
        if is_table && !text.trim().is_empty() {
            return Ok(Self::table(&text, is_cut));
        }
        Ok(Self::Text {
            text: text.into_owned(),
            is_cut,
        })
    }

    pub fn is_editable(&self) -> bool {
        matches!(self, Self::Text { .. } | Self::Table { .. })
    }

    fn table(text: &str, is_text_cut: bool) -> Self {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter_of(text))
            .from_reader(text.as_bytes());
        let mut records: Vec<_> = reader
            .into_records()
            .map_while(Result::ok)
            .take(MAX_ROWS + 1)
            .collect();

        let has_more_rows = is_text_cut || records.len() > MAX_ROWS;
        if has_more_rows && records.len() > 1 {
            // The last row may have lost its end.
            records.pop();
        }

        let has_more_columns = records.iter().any(|record| record.len() > MAX_COLUMNS);
        let rows = records
            .iter()
            .map(|record| record.iter().take(MAX_COLUMNS).map(String::from).collect())
            .collect();
        Self::Table {
            rows,
            is_cut: has_more_rows || has_more_columns,
        }
    }
}

/// Returns the delimiter that the first line has most often. Where a comma marks decimals,
/// spreadsheets save with semicolons.
fn delimiter_of(text: &str) -> u8 {
    let titles = text.lines().next().unwrap_or_default();
    [b'\t', b';', b',']
        .into_iter()
        .max_by_key(|&delimiter| titles.matches(char::from(delimiter)).count())
        .unwrap_or(b',')
}
