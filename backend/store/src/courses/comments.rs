//! The remarks of teachers and assistants on the lines of hand-ins.

use skep_courses::rest::{Comment, NewComment};
use skep_model::{Timestamp, UserName};

use crate::{Result, Store, parse};

pub const MAX_COMMENTS_PER_HAND_IN: u32 = 500;

impl Store {
    /// Lists a hand-in's comments by file and line.
    pub async fn comments(&self, hand_in: i64) -> Result<Vec<Comment>> {
        let rows = sqlx::query!(
            r#"SELECT id AS "id!", path, line, text, author, at FROM line_comments
               WHERE hand_in_id = ? ORDER BY path, line, id"#,
            hand_in
        );
        let mut comments = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            comments.push(Comment {
                id: row.id,
                file: parse(&row.path)?,
                line: row.line as u32,
                text: row.text,
                by: parse(&row.author)?,
                at: Timestamp::from_millis(row.at),
            });
        }
        Ok(comments)
    }

    /// Returns the comment's id, or `None` if the hand-in has as many comments as it may.
    pub async fn add_comment(
        &self,
        hand_in: i64,
        comment: &NewComment,
        author: &UserName,
        at: Timestamp,
    ) -> Result<Option<i64>> {
        let insert = sqlx::query_scalar!(
            r#"INSERT INTO line_comments (hand_in_id, path, line, text, author, at)
               SELECT ?1, ?2, ?3, ?4, ?5, ?6
               WHERE (SELECT count(*) FROM line_comments WHERE hand_in_id = ?1) < ?7
               RETURNING id AS "id!""#,
            hand_in,
            comment.file.as_str(),
            comment.line,
            comment.text,
            author.as_str(),
            at.millis(),
            MAX_COMMENTS_PER_HAND_IN
        );
        // The row is committed only once the statement has run to its end.
        Ok(insert.fetch_all(&self.writer).await?.pop())
    }

    pub async fn delete_comment(&self, hand_in: i64, id: i64) -> Result<()> {
        sqlx::query!(
            "DELETE FROM line_comments WHERE hand_in_id = ? AND id = ?",
            hand_in,
            id
        )
        .execute(&self.writer)
        .await?;
        Ok(())
    }
}
