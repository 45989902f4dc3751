mod attempts;
mod gift;
mod round_trip;

use super::Question;

fn questions(text: &str) -> Vec<Question> {
    super::gift::read(text).unwrap().questions
}
