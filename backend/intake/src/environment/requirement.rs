//! Reads one requirement of pip's, as PEP 508 defines it but without URLs.

use std::sync::LazyLock;

use regex_lite::Regex;

/// This ends each refusal of a place to get packages from.
pub(super) const ONLY_NAMES: &str = "Skep installs packages by name from this cluster's own index. \
    For a package that is not there, upload its wheel with your files.";

const NAME: &str = "[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?";
const COMPARISON: &str = "(?:===|==|~=|!=|<=|>=|<|>)";
const MAX_BYTES: usize = 300;
/// pip takes a requirement that ends like this for the name of a file.
const FILE_ENDINGS: [&str; 12] = [
    ".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".tlz", ".lz", ".lzma",
];

/// The groups are the name, the extras, and the versions with or without brackets.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let clause = format!(r"{COMPARISON}\s*v?[0-9][A-Za-z0-9.*+!_-]*");
    let versions = format!(r"{clause}(?:\s*,\s*{clause})*");
    let extras = format!(r"\[\s*{NAME}(?:\s*,\s*{NAME})*\s*\]");
    let pattern = format!(r"^({NAME})\s*({extras})?\s*(?:({versions})|\(\s*({versions})\s*\))?$");
    Regex::new(&pattern).expect("a valid pattern")
});

/// No word of a marker's strings begins with a dash, since pip would take that for an option.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let variable = "(?:python_(?:full_)?version|os[._]name|sys[._]platform|extra|\
        platform[._](?:release|system|version|machine|python_implementation)|\
        implementation_(?:name|version))";
    let words = r"(?:[\w.*+][\w.*+,-]*(?: [\w.*+][\w.*+,-]*)*)?";
    let value = format!(r#"(?:{variable}|"{words}"|'{words}')"#);
    let test = format!(r"[( ]*{value} *(?:{COMPARISON}|in|not +in) *{value}[) ]*");
    Regex::new(&format!("^{test}(?:(?:and|or){test})*$")).expect("a valid pattern")
});

pub(super) struct Requirement {
    pub name: String,
    pub has_extras: bool,
    pub has_marker: bool,
    /// The requirement as pip is given it, with no spaces before its marker.
    pub text: String,
}

impl Requirement {
    /// The error says what is wrong, in words that follow the quoted requirement.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (head, marker) = match text.split_once(';') {
            Some((head, marker)) => (head.trim(), Some(marker.trim().replace('\t', " "))),
            None => (text.trim(), None),
        };
        if let Some(fault) = place_fault(head) {
            return Err(fault);
        }
        if text.len() > MAX_BYTES {
            return Err("is too long for a requirement.".into());
        }
        let parts = REQUIREMENT
            .captures(head)
            .ok_or_else(|| syntax_fault(head))?;

        let mut normal: String = parts
            .iter()
            .skip(1)
            .flatten()
            .flat_map(|part| part.as_str().split_whitespace())
            .collect();
        if let Some(marker) = &marker {
            if !MARKER.is_match(marker)
                || marker.matches('(').count() != marker.matches(')').count()
            {
                return Err(
                    "has no valid marker after its semicolon. One is: python_version >= \"3.9\""
                        .into(),
                );
            }
            normal = format!("{normal}; {marker}");
        }
        Ok(Self {
            name: parts[1].to_owned(),
            has_extras: parts.get(2).is_some(),
            has_marker: marker.is_some(),
            text: normal,
        })
    }
}

/// Says so if the text names a place to get a package from.
fn place_fault(head: &str) -> Option<String> {
    if head.contains("@ file:") {
        return Some(
            "names a file on the machine where the list was made. \"pip list --format=freeze\" \
             makes a list of names and versions."
                .into(),
        );
    }
    if head.contains("://") || head.contains('@') {
        return Some(format!("is a URL. {ONLY_NAMES}"));
    }
    let before_extras = head
        .split('[')
        .next()
        .unwrap_or(head)
        .trim()
        .to_ascii_lowercase();
    let is_file = FILE_ENDINGS
        .iter()
        .any(|ending| before_extras.ends_with(ending));
    let is_path = is_file || head.starts_with(['.', '~']) || head.contains(['/', '\\']);
    is_path.then(|| format!("is a path. {ONLY_NAMES}"))
}

fn syntax_fault(head: &str) -> String {
    let advice = if head.starts_with("pip install") {
        "Write only the packages, one on each line."
    } else if super::conda::is_only_condas(head) {
        "pip writes a version with ==, as in numpy==2.1.0. For conda's packages, use an environment.yml."
    } else {
        "Write one package on each line, such as numpy, scipy>=1.11 or pandas==2.2.3."
    };
    format!("is not a requirement. {advice}")
}
