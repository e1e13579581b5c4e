//! Every operation, by every kind of caller, at the active member and through a standby.

use keelmq_model::change_members_request::Action as Change;
use keelmq_model::channel_frame::Body;
use keelmq_model::operation::Action;
use keelmq_model::{
    Access, Caller, ChangeMembersRequest, ChannelFrame, CopyRequest, Open, Put, SignInRequest, StatusRequest,
    SwitchoverRequest, WatchRequest,
};
use keelmq_tls::Authority;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_client::ServerReflectionClient};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// TLS refuses it.
    Untrusted,
    Stranger,
    Granted,
    Administrator,
    Operator,
    Partner,
    Member,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Connect,
    Send(&'static str),
    Consume(&'static str),
    Command(&'static str),
    Mark,
    Resume,
    SignIn,
    Put(&'static str),
    GetAndAcknowledge(&'static str),
    Status,
    Watch,
    Diagnose,
    Copy,
    Switchover,
    ChangeMembers,
    Health,
    Reflection,
    Replication,
    Channel,
    Http(&'static str),
}

use Kind::*;

const ANYONE: &[Kind] = &[Stranger, Granted, Administrator, Operator, Partner, Member];
const USERS: &[Kind] = &[Granted, Administrator, Operator];
const ADMINISTRATORS: &[Kind] = &[Administrator, Operator];

/// Each operation, and who may do it.
const TABLE: &[(Operation, &[Kind])] = &[
    (Operation::Connect, USERS),
    (Operation::Send("IN"), USERS),
    (Operation::Send("OUT"), ADMINISTRATORS),
    (Operation::Consume("IN"), USERS),
    (Operation::Consume("OUT"), ADMINISTRATORS),
    (Operation::Command("DISPLAY QLOCAL(OUT)"), ADMINISTRATORS),
    (Operation::Command("DISPLAY CONN(*)"), ADMINISTRATORS),
    (Operation::Command("DEFINE QLOCAL(NEW) REPLACE"), ADMINISTRATORS),
    (Operation::Command("DEFINE USER(another) PASSWORD('any') REPLACE"), ADMINISTRATORS),
    (Operation::Mark, ADMINISTRATORS),
    (Operation::Resume, ADMINISTRATORS),
    (Operation::SignIn, USERS),
    (Operation::Put("IN"), USERS),
    (Operation::Put("OUT"), ADMINISTRATORS),
    (Operation::GetAndAcknowledge("IN"), USERS),
    (Operation::GetAndAcknowledge("OUT"), ADMINISTRATORS),
    (Operation::Status, &[Granted, Administrator, Operator, Member]),
    (Operation::Watch, &[Granted, Administrator, Operator, Partner, Member]),
    (Operation::Diagnose, ADMINISTRATORS),
    (Operation::Copy, ADMINISTRATORS),
    (Operation::Switchover, ADMINISTRATORS),
    (Operation::ChangeMembers, ADMINISTRATORS),
    (Operation::Health, ANYONE),
    (Operation::Reflection, USERS),
    (Operation::Replication, &[Member]),
    (Operation::Channel, &[Partner, Member]),
    (Operation::Http("/healthz"), ANYONE),
    (Operation::Http("/readyz"), ANYONE),
    (Operation::Http("/"), &[Granted, Administrator, Member]),
    (Operation::Http("/status"), &[Granted, Administrator, Member]),
    (Operation::Http("/metrics"), &[Administrator]),
];

struct Way<'a> {
    secured: &'a Secured,
    dialer: &'a Dialer,
    kind: Kind,
    member: usize,
    active: &'a str,
}

impl Way<'_> {
    async fn attempt(&self, operation: Operation) -> Outcome {
        let Self { secured, dialer, member, active, .. } = *self;
        let address = &secured.members[member].address;
        let operate = |action| Some(Call::Operation(keelmq_model::Operation { action: Some(action) }));
        let call = match operation {
            Operation::Connect => None,
            Operation::Send(queue) => Some(Call::Put(Put { queue: queue.into(), ..Put::default() })),
            Operation::Consume(queue) => {
                let open =
                    Open { handle: 1, queue: queue.into(), access: Access::InputShared.into(), ..Open::default() };
                Some(Call::Open(Box::new(open)))
            }
            Operation::Command(text) => Some(Call::Command(Box::new(keelmq_mqsc::command(text).unwrap()))),
            Operation::Mark => operate(Action::Mark(1)),
            Operation::Resume => operate(Action::SetQuiescing(false)),
            Operation::Http(path) => {
                return match secured.https_get(dialer, member, path, "").await {
                    Some((200, _)) => Ok(()),
                    Some((401 | 403, _)) => REFUSED,
                    Some(other) => panic!("{other:?}"),
                    None => Err(DISTRUSTED),
                };
            }
            _ => return self.call(operation, dialer.open(address).await.map_err(reason_of_failure)?).await,
        };
        converse(dialer, address, hello(dialer, active), call).await
    }

    async fn call(&self, operation: Operation, connection: keelmq_proto::Connection) -> Outcome {
        let mut stub = connection.queue_manager();
        // These name no member, which only an administrator is told.
        let is_about_the_member =
            |status: Status| if status.message().contains("absent") { Ok(()) } else { Err(status) };
        let answer = match operation {
            Operation::SignIn => stub.sign_in(SignInRequest::default()).await.map(drop),
            Operation::Put(queue) => stub.put(put_request(queue, "")).await.map(drop),
            Operation::GetAndAcknowledge(queue) => {
                let get = GetRequest { queue: queue.into(), wait_ms: 60_000, ..GetRequest::default() };
                let receipt = stub.get(get).await.map_err(reason_of)?.into_inner().receipt;
                stub.acknowledge(AcknowledgeRequest { receipt }).await.map(drop)
            }
            Operation::Status => stub.status(StatusRequest {}).await.map(drop),
            Operation::Diagnose => stub.diagnose(keelmq_model::DiagnoseRequest {}).await.map(drop),
            Operation::Watch => stub.watch(WatchRequest {}).await.map(drop),
            Operation::Copy => stub.copy(CopyRequest { mark: 2, ..CopyRequest::default() }).await.map(drop),
            Operation::Switchover => {
                stub.switchover(SwitchoverRequest { to: "absent".into() }).await.map(drop).or_else(is_about_the_member)
            }
            Operation::ChangeMembers => {
                let change = ChangeMembersRequest {
                    action: Change::Replace.into(),
                    name: "absent".into(),
                    ..Default::default()
                };
                stub.change_members(change).await.map(drop).or_else(is_about_the_member)
            }
            Operation::Health => HealthClient::new(connection).check(HealthCheckRequest::default()).await.map(drop),
            Operation::Reflection => {
                let message_request = Some(MessageRequest::ListServices(String::new()));
                let request = tokio_stream::once(ServerReflectionRequest { host: String::new(), message_request });
                ServerReflectionClient::new(connection).server_reflection_info(request).await.map(drop)
            }
            Operation::Replication => {
                let (mut raw, codec) =
                    (tonic::client::Grpc::new(connection), tonic_prost::ProstCodec::<(), ()>::default());
                raw.ready().await.unwrap();
                let path = "/keelmq.replication.Replication/Describe".parse().unwrap();
                raw.unary(tonic::Request::new(()), path, codec).await.map(drop)
            }
            _ => return self.ping(connection).await,
        };
        answer.map_err(reason_of)
    }

    async fn ping(&self, connection: keelmq_proto::Connection) -> Outcome {
        let queue_manager = if self.kind == Member { "QM1" } else { "QM2" }.into();
        let caller = Caller {
            protocol_version: PROTOCOL_VERSION,
            channel: "TO.QM1".into(),
            queue_manager,
            identity: 1,
            ..Caller::default()
        };
        let ping =
            ChannelFrame { body: Some(Body::Ping(caller)), unreachable: self.active.into(), ..ChannelFrame::default() };
        let answers = connection.channel(tokio_stream::once(ping).chain(tokio_stream::pending())).await;
        match answers.map_err(reason_of)?.message().await.map_err(reason_of)?.unwrap().body {
            Some(Body::End(end)) => end.refusal.map_or(Ok(()), |refusal| Err(refusal.reason())),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn each_kind_of_caller_may_do_exactly_what_it_should() {
    let secured = Secured::new(3);
    let revoked = secured.by_certificate("former");
    secured.authority.revoke(|certificate| certificate.subject.contains("CN=former")).unwrap();
    for member in &secured.members {
        std::fs::copy(secured.authority.revocation_list(), member.tls.clone().unwrap().crl.unwrap()).unwrap();
    }
    let (mut secured, admin) = secured.set_up().await;
    for command in [
        "DEFINE CHANNEL(TO.QM1) CHLTYPE(RCVR)",
        "SET AUTHREC OBJTYPE(QMGR) GROUP('qmgrs') AUTHADD(CONNECT)",
        "DEFINE USER(former) GROUPS(mqm)",
        "DEFINE USER(new) PASSWORD('new word')",
        "DEFINE USER(app) GROUPS(apps) PASSWORD('app word')",
        "DEFINE USER(boss) GROUPS(mqm) PASSWORD('boss word')",
    ] {
        mqsc(&admin, command).await;
    }
    for address in secured.addresses().chunks(1) {
        until("the users", async || secured.by_certificate("boss").ask_status(address).await.is_ok()).await;
    }
    let other_authority = Authority::create(&secured.directory.path().join("other-ca")).unwrap();
    let of_queue_manager =
        |name| secured.issued(&secured.authority, &Holder::member(name, &["localhost".into()]).unwrap());
    let callers = [
        ("nobody", Stranger, secured.nobody()),
        ("a wrong password", Stranger, secured.by_password("boss", "app word")),
        ("an unknown user", Stranger, secured.by_password("ghost", "boss word")),
        ("an unknown user's certificate", Stranger, secured.by_certificate("ghost")),
        ("a new user's password", Stranger, secured.by_password("new", "new word")),
        ("a new user's certificate", Stranger, secured.by_certificate("new")),
        ("a granted user's password", Granted, secured.by_password("app", "app word")),
        ("a granted user's certificate", Granted, secured.by_certificate("app")),
        ("an administrator's password", Administrator, secured.by_password("boss", "boss word")),
        ("an administrator's certificate", Administrator, secured.by_certificate("boss")),
        ("another CA", Untrusted, secured.issued(&other_authority, &Holder::user("boss").unwrap())),
        ("a revoked certificate", Untrusted, revoked),
        ("a partner", Partner, of_queue_manager("QM2")),
        ("a member", Member, of_queue_manager("QM1")),
    ];
    let (active, mut wrong) = (secured.active().await.unwrap(), Vec::new());
    for (member, role) in [(active, "the active member"), ((active + 1) % 3, "a standby")] {
        let operator = ("the operator", Operator, Dialer::operator(&secured.members[member].data));
        for (name, kind, dialer) in callers.iter().chain([&operator]) {
            let way = Way { secured: &secured, dialer, kind: *kind, member, active: &secured.members[active].address };
            // The operator's socket has no HTTP.
            for (operation, allowed) in
                TABLE.iter().filter(|it| *kind != Operator || !matches!(it.0, Operation::Http(_)))
            {
                let expected = match kind {
                    Untrusted => Err(DISTRUSTED),
                    _ if allowed.contains(kind) => Ok(()),
                    _ => REFUSED,
                };
                // On a busy machine an election can get in the way, and a standby relays only to the member named.
                let outcome = soon("an active member", async {
                    let mut named = active;
                    loop {
                        let way = Way { active: &secured.members[named % 3].address, ..way };
                        named += 1;
                        match way.attempt(*operation).await {
                            Err(Reason::Q_MGR_NOT_AVAILABLE) => tokio::time::sleep(MOMENT).await,
                            outcome => break outcome,
                        }
                    }
                });
                let outcome = outcome.await;
                if outcome != expected {
                    wrong.push(format!("{operation:?} by {name} at {role}: {outcome:?}, not {expected:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
