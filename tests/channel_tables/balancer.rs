//! A proxy that asks its latest session to move, as a uniform cluster would.

use std::sync::Arc;

use keelmq_model::{Move, Response, ServerFrame, response};
use prost::Message as _;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

pub(super) struct Balancer {
    pub(super) address: String,
    requests: mpsc::UnboundedSender<Move>,
    _task: JoinSet<()>,
}

impl Balancer {
    pub(super) async fn before(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, target) = (listener.local_addr().unwrap().to_string(), target.to_owned());
        let (requests, pending) = mpsc::unbounded_channel();
        let (pending, mut task) = (Arc::new(Mutex::new(pending)), JoinSet::new());
        task.spawn(async move {
            let mut connection = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connection.abort_all();
                connection.spawn(Self::carry(client, TcpStream::connect(&target).await.unwrap(), pending.clone()));
            }
        });
        Self { address, requests, _task: task }
    }

    pub(super) fn ask(&self, queue_manager: &str, address: &str) {
        let request = Move { queue_manager: queue_manager.into(), addresses: vec![address.into()], within_ms: 60_000 };
        self.requests.send(request).unwrap();
    }

    async fn carry(
        mut client: TcpStream,
        mut member: TcpStream,
        pending: Arc<Mutex<mpsc::UnboundedReceiver<Move>>>,
    ) -> std::io::Result<()> {
        client.set_nodelay(true)?;
        member.set_nodelay(true)?;
        let ((mut from_client, mut to_client), (mut from_member, mut to_member)) = (client.split(), member.split());
        let answers = async {
            let mut pending = pending.lock().await;
            loop {
                // HTTP/2 frames: the length, the type, flags and the stream. Here each holds whole gRPC messages.
                let mut frame = vec![0; 9];
                tokio::select! {
                    Some(request) = pending.recv() => {
                        let responses = vec![Response { event: Some(response::Event::Move(request)) }];
                        let message = ServerFrame { responses, put_window: 0 }.encode_to_vec();
                        let length = u8::try_from(message.len()).unwrap();
                        frame = [&[0, 0, length + 5, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, length], &message[..]].concat();
                    }
                    first = from_member.read_u8() => {
                        frame[0] = first?;
                        from_member.read_exact(&mut frame[1..]).await?;
                        frame.resize(9 + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
                        from_member.read_exact(&mut frame[9..]).await?;
                    }
                }
                to_client.write_all(&frame).await?;
            }
        };
        tokio::select! {
            ended = tokio::io::copy(&mut from_client, &mut to_member) => ended.map(drop),
            ended = answers => ended,
        }
    }
}
