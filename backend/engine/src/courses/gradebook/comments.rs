//! The remarks of teachers and assistants on the lines of a hand-in.

use std::fs::File;
use std::io::{BufReader, Read};

use skep_courses::rest::{Comment, NewComment};
use skep_model::{Action, JobFile, User};
use skep_store::MAX_COMMENTS_PER_HAND_IN;

use super::Gradebook;
use crate::support::{blocking, now};
use crate::{Error, Result};

const MAX_CHARACTERS: usize = 4000;

/// Trims a comment's text, and gives it plain line ends.
fn tidied(text: &str) -> Result<String> {
    let text = text.trim().replace("\r\n", "\n");
    let is_unprintable =
        |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    if !(1..=MAX_CHARACTERS).contains(&text.chars().count()) || text.contains(is_unprintable) {
        return Err(Error::invalid(format!(
            "A comment needs from 1 to {MAX_CHARACTERS} characters of plain text."
        )));
    }
    Ok(text)
}

impl Gradebook {
    pub async fn comment(
        &self,
        actor: &User,
        hand_in: i64,
        mut new: NewComment,
    ) -> Result<Comment> {
        self.hand_ins.find(actor, Action::Grade, hand_in).await?;
        new.text = tidied(&new.text)?;
        let files = self.store.hand_in_files(hand_in).await?;
        let Some(file) = files.into_iter().find(|file| file.path == new.file) else {
            return Err(Error::invalid(format!(
                "Hand-in {hand_in} has no file \"{}\".",
                new.file
            )));
        };
        let lines = self.count_lines(file).await?;
        if !(1..=lines).contains(&new.line.into()) {
            return Err(Error::invalid(format!(
                "\"{}\" has the lines 1 to {lines}, and no line {}.",
                new.file, new.line
            )));
        }

        let at = now();
        let Some(id) = self
            .store
            .add_comment(hand_in, &new, &actor.name, at)
            .await?
        else {
            return Err(Error::TooLarge(format!(
                "A hand-in may have {MAX_COMMENTS_PER_HAND_IN} comments. Delete one first."
            )));
        };
        self.courses.notify();
        Ok(Comment {
            id,
            file: new.file,
            line: new.line,
            text: new.text,
            by: actor.name.clone(),
            at,
        })
    }

    /// Counts a file's lines as an editor would, so that a final line end begins one more.
    async fn count_lines(&self, file: JobFile) -> Result<u64> {
        let lease = self.store.blobs.lease();
        let path = self.store.blobs.path(&file.digest);
        self.contents.hold(&lease, vec![file]).await?;
        blocking(move || {
            let mut lines = 1;
            let mut previous = 0;
            for byte in BufReader::new(File::open(path)?).bytes() {
                let byte = byte?;
                if byte == b'\r' || (byte == b'\n' && previous != b'\r') {
                    lines += 1;
                }
                previous = byte;
            }
            Ok(lines)
        })
        .await
    }

    /// An assistant may delete their own comments, and a teacher anybody's.
    pub async fn delete_comment(&self, actor: &User, hand_in: i64, id: i64) -> Result<()> {
        let (access, ..) = self.hand_ins.find(actor, Action::Grade, hand_in).await?;
        let comments = self.store.comments(hand_in).await?;
        let Some(comment) = comments.iter().find(|comment| comment.id == id) else {
            return Err(Error::NotFound(format!(
                "comment {id} on hand-in {hand_in}"
            )));
        };
        if comment.by != actor.name {
            access.authorize(actor, Action::Change)?;
        }
        self.store.delete_comment(hand_in, id).await?;
        self.courses.notify();
        Ok(())
    }
}
