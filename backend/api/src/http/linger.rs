//! Lets a client read an early refusal of its upload.
//!
//! Closing a connection with unread data resets it, and many clients then show only "connection
//! reset". So the rest of an abandoned body is read and thrown away, for a bounded time.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::header;
use futures_util::{Stream, StreamExt};

const DISCARD_TIMEOUT: Duration = Duration::from_secs(30);

/// A body that reads itself to its end when it is dropped.
struct LingeringBody {
    /// What has not been read yet, or `None` once the body has ended.
    rest: Option<BodyDataStream>,
    /// This is false while the client waits for "100 Continue", which a read would send.
    client_is_sending: bool,
}

pub(super) async fn linger(request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    let client_is_sending = !request.headers().contains_key(header::EXPECT);
    request.map(|body| {
        Body::from_stream(LingeringBody {
            rest: Some(body.into_data_stream()),
            client_is_sending,
        })
    })
}

impl Stream for LingeringBody {
    type Item = <BodyDataStream as Stream>::Item;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.client_is_sending = true;
        let Some(rest) = &mut self.rest else {
            return Poll::Ready(None);
        };
        let item = ready!(rest.poll_next_unpin(context));
        if !matches!(item, Some(Ok(_))) {
            self.rest = None;
        }
        Poll::Ready(item)
    }
}

impl Drop for LingeringBody {
    fn drop(&mut self) {
        if self.client_is_sending
            && let Some(mut rest) = self.rest.take()
        {
            let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
            tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, discard));
        }
    }
}
