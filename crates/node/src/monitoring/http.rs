//! As much HTTP as scrapers and probes need: one GET on each connection.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::net::Listeners;

/// One more closes the oldest, so that silent clients cannot keep a probe out.
const MAX_CONNECTIONS: usize = 32;
const MAX_HEAD_BYTES: usize = 8192;
const MAX_HEADERS: usize = 64;
/// For the whole of an exchange.
const PATIENCE: Duration = Duration::from_secs(10);

/// Gives the page at a path.
pub type Pages = dyn Fn(&str) -> Response + Send + Sync;

pub struct Response {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn text(status: u16, line: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }

    fn encode(&self, with_body: bool) -> String {
        let Self { status, content_type, body } = self;
        let reason = if *status == 200 { "OK" } else { "Error" };
        format!(
            "HTTP/1.1 {status} {reason}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\
             Content-Type: {content_type}\r\nContent-Length: {}\r\n\r\n{}",
            body.len(),
            if with_body { body } else { "" },
        )
    }
}

pub async fn serve(listener: Listeners, pages: Arc<Pages>) -> Infallible {
    let mut open = VecDeque::<AbortHandle>::new();
    loop {
        let (stream, _) = listener.next().await;
        open.retain(|task| !task.is_finished());
        if open.len() == MAX_CONNECTIONS {
            open.pop_front().inspect(AbortHandle::abort);
        }
        let exchange = timeout(PATIENCE, exchange(stream, pages.clone()));
        open.push_back(tokio::spawn(exchange).abort_handle());
        tokio::task::yield_now().await;
    }
}

async fn exchange(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    pages: Arc<Pages>,
) -> io::Result<()> {
    let (mut head, mut len) = (vec![0; MAX_HEAD_BYTES], 0);
    let reply = loop {
        match stream.read(&mut head[len..]).await? {
            0 => return Ok(()),
            count => len += count,
        }
        if let Some(reply) = reply_to(&head[..len], &*pages) {
            break reply;
        }
    };
    stream.write_all(reply.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with input unread would make TCP drop the reply.
    let mut rest = stream.take(8 * MAX_HEAD_BYTES as u64);
    tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.map(drop)
}

/// `None` while more of the head may come.
fn reply_to(head: &[u8], pages: &Pages) -> Option<String> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let response = match request.parse(head).map(|status| status.is_complete()) {
        Ok(false) if head.len() < MAX_HEAD_BYTES => return None,
        Ok(false) | Err(httparse::Error::TooManyHeaders) => {
            Response::text(431, "The request is too large.")
        }
        Err(_) => Response::text(400, "This port speaks HTTP."),
        Ok(true) if !matches!(request.method, Some("GET" | "HEAD")) => {
            Response::text(405, "Only GET and HEAD are allowed.")
        }
        Ok(true) => pages(request.path?.split('?').next()?),
    };
    Some(response.encode(request.method != Some("HEAD")))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpStream;

    use super::*;

    fn echo() -> Arc<Pages> {
        Arc::new(|path| Response::text(200, path))
    }

    #[tokio::test]
    async fn a_request_may_come_in_pieces_and_a_bad_one_is_refused() {
        let endless = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(MAX_HEAD_BYTES));
        for (request, status, end) in [
            ("GET /a?b=c HTTP/1.1\r\nHost: h\r\n\r\n", 200, "Length: 3\r\n\r\n/a\n"),
            ("HEAD /a HTTP/1.0\r\n\r\n", 200, "Length: 3\r\n\r\n"),
            ("POST /a HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", 405, "allowed.\n"),
            ("*1\r\n$4\r\nPING\r\n", 400, "HTTP.\n"),
            (&endless, 431, "large.\n"),
        ] {
            let (client, server) = tokio::io::duplex(7);
            let ((mut reader, mut writer), mut reply) = (tokio::io::split(client), String::new());
            tokio::spawn(exchange(server, echo()));
            let _ = tokio::join!(
                writer.write_all(request.as_bytes()),
                reader.read_to_string(&mut reply)
            );
            assert!(
                reply.starts_with(&format!("HTTP/1.1 {status} ")) && reply.ends_with(end),
                "{reply}"
            );
        }
    }

    #[tokio::test]
    async fn silent_clients_make_way_and_then_time_out() {
        let loopback = crate::config::Config::default().bind;
        let listener = (30_000..).find_map(|port| Listeners::bind(&loopback, port).ok()).unwrap();
        let address = listener.addresses()[0];
        tokio::spawn(serve(listener, echo()));
        let mut silent = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            silent.push(TcpStream::connect(address).await.unwrap());
        }
        let (mut probe, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
        probe.write_all(b"GET /p HTTP/1.1\r\n\r\n").await.unwrap();
        probe.read_to_string(&mut reply).await.unwrap();
        assert!(reply.ends_with("/p\n"), "{reply}");
        assert_eq!(silent[0].read(&mut [0]).await.unwrap(), 0);
        tokio::time::pause();
        assert_eq!(silent[MAX_CONNECTIONS - 1].read(&mut [0]).await.unwrap(), 0);
    }
}
