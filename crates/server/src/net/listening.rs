//! A connection that doesn't let a receiver's status get lost.
//!
//! A receiver may answer before it has read the request, and hang up. Or it may follow its status line with
//! something that is no HTTP. Either way hyper reports only an error, and a message that was taken would be
//! delivered again without end.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::StatusCode;
use hyper_util::client::legacy::Error;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Enough for the status line, after a few replies such as `100 Continue`.
const KEPT_BYTES: usize = 512;

/// The first bytes that have come since a request was last written to.
#[derive(Clone, Debug, Default)]
pub(super) struct ReplyStart(Arc<Mutex<Vec<u8>>>);

pub(crate) struct Listening<Stream> {
    stream: Stream,
    pub(super) reply_start: ReplyStart,
}

/// The status of a reply whose head could not be read to its end.
pub(crate) fn status_before(error: &Error) -> Option<StatusCode> {
    let cause: &hyper::Error = std::error::Error::source(error)?.downcast_ref()?;
    // After any other error, the bytes may be those of the connection's previous reply.
    if !cause.is_parse() && !cause.is_incomplete_message() {
        return None;
    }
    let mut extras = http::Extensions::new();
    error.connect_info()?.get_extras(&mut extras);
    let bytes = extras.get::<ReplyStart>()?.0.lock();
    let text = String::from_utf8_lossy(&bytes);
    let status_lines = text.lines().filter_map(|line| line.strip_prefix("HTTP/"));
    let mut statuses =
        status_lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<StatusCode>().ok());
    statuses.find(|status| !status.is_informational()).filter(|_| text.starts_with("HTTP/"))
}

impl<Stream> Listening<Stream> {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, reply_start: ReplyStart::default() }
    }
}

/// If the receiver has hung up, a write counts as done. The read that follows finds its reply, or the end.
fn despite_hangup<T>(result: io::Result<T>, done: T) -> io::Result<T> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Ok(done)
        }
        result => result,
    }
}

impl<Stream: AsyncRead + Unpin> AsyncRead for Listening<Stream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        match ready!(Pin::new(&mut self.stream).poll_read(context, buffer)) {
            // Many servers end TLS without `close_notify`. HTTP's own framing still shows a body that is cut off.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            result => result?,
        }
        let mut start = self.reply_start.0.lock();
        let room = KEPT_BYTES - start.len();
        start.extend(buffer.filled()[before..].iter().take(room));
        Poll::Ready(Ok(()))
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for Listening<Stream> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.reply_start.0.lock().clear();
        let result = ready!(Pin::new(&mut self.stream).poll_write_vectored(context, parts));
        Poll::Ready(despite_hangup(result, parts.iter().map(|part| part.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context).map(|result| despite_hangup(result, ()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
