//! Mends one reply of a broker, which would otherwise end the connection.
//!
//! A client first asks for the broker's versions, with the newest version of that request. A broker that doesn't know that one
//! must refuse in the layout of version 0. librdkafka's mock cluster, which many teams test with, uses another layout, and
//! the library then gives up. Given a refusal with an empty list, it asks again with version 0.

use std::io;

use doggedly_net::Stream;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

const API_VERSIONS: [u8; 2] = 18_i16.to_be_bytes();
const UNSUPPORTED_VERSION: [u8; 2] = 35_i16.to_be_bytes();
/// No frame of a login or a list of versions comes near this.
const LARGEST_FRAME: u32 = 1 << 20;

/// Passes on each request and its reply, up to the first request for versions. Only a login comes before that.
pub(super) fn mend_refusal<'a>(
    library: &'a mut TcpStream,
    broker: &'a mut Stream,
) -> BoxFuture<'a, io::Result<()>> {
    Box::pin(async move {
        loop {
            let request = read_frame(library).await?;
            write_frame(broker, &request).await?;
            let mut reply = read_frame(broker).await?;
            if !request.starts_with(&API_VERSIONS) {
                write_frame(library, &reply).await?;
                continue;
            }
            // It has the request's number in 4 bytes, the error in 2, the list's length in 4, and 6 for each entry.
            if reply.get(4..6) == Some(&UNSUPPORTED_VERSION) && !has_whole_list(&reply) {
                reply.truncate(6);
                reply.extend(0_u32.to_be_bytes());
            }
            return write_frame(library, &reply).await;
        }
    })
}

fn has_whole_list(reply: &[u8]) -> bool {
    let Some((length, entries)) = reply[6..].split_first_chunk() else { return false };
    u64::from(u32::from_be_bytes(*length)) * 6 <= entries.len() as u64
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    if length > LARGEST_FRAME {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; length as usize];
    stream.read_exact(&mut frame).await?;
    Ok(frame)
}

async fn write_frame(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).await?;
    stream.flush().await
}
