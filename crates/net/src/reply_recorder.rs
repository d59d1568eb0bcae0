//! A connection that doesn't let a receiver's status get lost.
//!
//! A receiver may answer before it has read the request, and hang up. Or it may follow its status line with
//! something that is no HTTP, or with silence. Either way hyper reports only an error, and a message that was taken would be
//! delivered again without end.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http::StatusCode;
use hyper_util::client::legacy::Error;
use hyper_util::client::legacy::connect::CaptureConnection;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Enough for the heads of a reply and of the `100 Continue` or `103 Early Hints` before it.
const KEPT_BYTES: usize = 16 << 10;

/// The first bytes that have come since a request was last written to.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReplyStart(Arc<Mutex<Vec<u8>>>);

/// A connection that remembers how its latest reply began.
pub struct ReplyRecorder<Stream> {
    stream: Stream,
    pub(crate) reply_start: ReplyStart,
}

/// The status of a reply whose head could not be read to its end: because of `error`, or else in time.
pub fn status_before(connection: &CaptureConnection, error: Option<&Error>) -> Option<StatusCode> {
    let mut extras = http::Extensions::new();
    connection.connection_metadata().as_ref()?.get_extras(&mut extras);
    let bytes = extras.get::<ReplyStart>()?.0.lock();
    let text = String::from_utf8_lossy(&bytes).to_ascii_uppercase().replace('\r', "");
    let mut heads = text.split_inclusive("\n\n").map_while(|head| {
        let status = head.strip_prefix("HTTP/")?.split_whitespace().nth(1)?;
        Some((head, status.parse::<StatusCode>().ok()?))
    });
    let (head, status) = heads.find(|(_, status)| !status.is_informational())?;

    // If this request was never written, the bytes are of the connection's previous reply, whose head was whole.
    let is_cut_off = !head.ends_with("\n\n") && bytes.len() < KEPT_BYTES;
    let cause = error.and_then(std::error::Error::source).and_then(|cause| cause.downcast_ref());
    (is_cut_off || cause.is_some_and(hyper::Error::is_parse)).then_some(status)
}

impl<Stream> ReplyRecorder<Stream> {
    pub(crate) fn new(stream: Stream) -> Self {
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

impl<Stream: AsyncRead + Unpin> AsyncRead for ReplyRecorder<Stream> {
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
        let new = &buffer.filled()[before..];
        start.extend_from_slice(&new[..room.min(new.len())]);
        Poll::Ready(Ok(()))
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for ReplyRecorder<Stream> {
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
