//! Shows why a job was slow, with a link for each line that a sentence names.

use askama::Template;
use skep_model::{Advice, JobId, Profile, words};

use super::source::line_url;

#[derive(Template)]
#[template(path = "jobs/advice.html")]
pub(crate) struct AdviceList {
    job: JobId,
    advice: Vec<Advice>,
}

/// A part of a sentence.
struct Piece {
    text: String,
    url: Option<String>,
}

impl AdviceList {
    /// Returns `None` if there is nothing to say.
    pub fn of(job: JobId, profile: &Profile) -> Option<Self> {
        (!profile.advice.is_empty()).then(|| Self {
            job,
            advice: profile.advice.clone(),
        })
    }

    /// Splits a message at the places that it names.
    fn pieces(&self, advice: &Advice) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut rest = advice.message.as_str();
        for frame in &advice.lines {
            if let Some(place) = frame.place()
                && let Some((before, after)) = rest.split_once(&place)
            {
                pieces.push(Piece {
                    text: before.into(),
                    url: None,
                });
                rest = after;
                pieces.push(Piece {
                    text: place,
                    url: line_url(self.job, frame),
                });
            }
        }
        pieces.push(Piece {
            text: rest.into(),
            url: None,
        });
        pieces
    }
}
