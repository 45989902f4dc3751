//! Keeps the credentials in the node's settings out of a build's log, which its owner reads.

use serde::{Deserialize, Serialize};
use url::Url;

use super::BuildTools;

const MASK: &str = "****";
/// A shorter word would also be found in ordinary text. It is still hidden where it is in a URL.
const MIN_SECRET_BYTES: usize = 6;
/// Some indexes have a token as a part of their path. A part of this length is taken for one.
const MIN_TOKEN_BYTES: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn of(tools: &BuildTools) -> Self {
        Self::in_texts(tools.variables.values().chain(&tools.conda_settings))
    }

    fn in_texts<'a>(texts: impl Iterator<Item = &'a String>) -> Self {
        let words = texts.flat_map(|text| text.split([' ', '\n', ',', '"']));
        let urls = words
            .filter_map(|word| Url::parse(word).ok())
            .filter(|url| url.scheme() != "file");

        let mut secrets = Vec::new();
        for url in urls {
            // A name without a password is a token.
            secrets.push(url.password().unwrap_or(url.username()).to_owned());
            secrets.extend(url.query().map(String::from));
            let mut previous = "";
            for part in url.path().split('/') {
                if previous == "t" || part.len() >= MIN_TOKEN_BYTES {
                    secrets.push(part.to_owned());
                }
                previous = part;
            }
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        Self(secrets)
    }

    /// Hides the known secrets, and the user, the password and the query of any URL.
    pub fn hide(&self, text: &str) -> String {
        let mut text: String = text
            .split_inclusive(char::is_whitespace)
            .map(without_credentials)
            .collect();
        for secret in &self.0 {
            text = text.replace(secret, MASK);
        }
        text
    }
}

fn without_credentials(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else {
        return word.to_owned();
    };
    let place = rest.trim_end();
    let space = &rest[place.len()..];
    let place = place.split('?').next().unwrap_or_default();
    let authority = place.split('/').next().unwrap_or_default();
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}{space}", &place[host_start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_and_tokens_are_hidden_wherever_they_are_printed() {
        let settings = [
            "https://ann:hunter22@pypi.test/simple http://bob:pw@proxy.test".to_owned(),
            r#"["https://conda.test/t/tk-123/main", "https://x.test/0123456789abcdef/simple"]"#
                .to_owned(),
        ];
        let secrets = Secrets::in_texts(settings.iter());

        for (printed, shown) in [
            (
                "in https://ann:****@pypi.test/simple, too\n",
                "in https://pypi.test/simple, too\n",
            ),
            (
                "proxy http://bob:pw@proxy.test refused hunter22",
                "proxy http://proxy.test refused ****",
            ),
            (
                "retrying /0123456789abcdef/simple/six/",
                "retrying /****/simple/six/",
            ),
            (
                "https://conda.test/t/tk-123/main?signature=1 failed",
                "https://conda.test/t/****/main failed",
            ),
        ] {
            assert_eq!(secrets.hide(printed), shown);
        }
    }
}
