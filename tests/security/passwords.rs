//! What passwords cost, how guessing is limited, and where they never appear.

use std::time::Instant;

use futures_util::future::join_all;
use keelmq_model::WatchRequest;

use super::*;

fn hashes_at(secured: &Secured, member: usize) -> usize {
    secured.log(member).matches("hashed a password").count()
}

fn hashes(secured: &Secured) -> usize {
    (0..secured.members.len()).map(|member| hashes_at(secured, member)).sum()
}

#[tokio::test]
async fn a_first_connect_outwaits_a_slow_handshake() {
    let (secured, _admin) = Secured::started(1).await;
    secured.freeze(&[0]);
    // Longer than a connect waits when nobody answers at all.
    let timeout = std::time::Duration::from_secs(4);
    let start = Instant::now();
    assert_eq!(reason(secured.options().connect_timeout(timeout).connect().await), Reason::Q_MGR_NOT_AVAILABLE);
    assert!(start.elapsed() >= timeout);
}

#[tokio::test]
async fn a_crowd_of_one_user_costs_one_hash_and_resuming_costs_none() {
    let (mut secured, admin) = Secured::started(3).await;
    let hash = keelmq_server::password::hash("shared").unwrap();
    let users: Vec<_> = (0..10).map(|number| format!("user{number}")).collect();
    for user in &users {
        mqsc(&admin, &format!("DEFINE USER({user}) GROUPS(apps) PWHASH('{hash}')")).await;
    }
    // The library's own thread serves the other tests too.
    let options = |user: &String| secured.options_of(&secured.by_password(user, "shared")).on_callers_runtime();
    let connect = |user: &String| options(user).connect();
    let sessions = join_all(users.iter().cycle().take(100).map(connect)).await;
    let sessions: Vec<_> = sessions.into_iter().map(Result::unwrap).collect();
    // On a busy machine there can be an election, and each member that judges a user hashes once.
    let (most, all) = ((0..3).map(|member| hashes_at(&secured, member)).max(), hashes(&secured));
    assert!(most <= Some(users.len()) && all >= users.len(), "{most:?} of {all}");

    // A frozen member tells nobody, so the clients have to be watching the standbys.
    let active = secured.active().await.unwrap();
    secured.freeze(&[active]);
    join_all(sessions.iter().map(async |session| session.send("IN", "resumed").await.unwrap())).await;
    assert_eq!(attribute(&admin, "IN", "CURDEPTH").await, 100);
    assert_eq!(hashes(&secured), all);
}

#[tokio::test]
async fn only_a_sessions_secret_stands_for_its_password() {
    let (secured, admin) = Secured::started(1).await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps) PASSWORD('word')").await;
    let (address, dialer) = (&secured.members[0].address, secured.by_password("app", "word"));
    let opened = hello(&dialer, "");
    converse(&dialer, address, opened.clone(), None).await.unwrap();
    let resume = Hello { epoch: 2, welcomed_epoch: 1, password: "not looked at".into(), ..opened.clone() };
    let guessed = Bytes::from_static(&[0; 16]);
    for (hello, expected) in [
        (Hello { secret: guessed.clone(), ..resume.clone() }, REFUSED),
        (Hello { user: "admin".into(), ..resume.clone() }, REFUSED),
        (Hello { session: guessed.clone(), ..resume.clone() }, Err(Reason::CONNECTION_BROKEN)),
        (resume, Ok(())),
    ] {
        assert_eq!(converse(&dialer, address, hello, None).await, expected);
    }
    for (secret, expected) in [(&opened.secret, Ok(())), (&guessed, REFUSED)] {
        let mut stub = secured.nobody().of_session(&opened.session, secret).connect(address).await.unwrap();
        assert_eq!(stub.watch(WatchRequest {}).await.map(drop).map_err(reason_of), expected);
    }
    assert_eq!(hashes(&secured), 1);
}

#[tokio::test]
async fn guessing_is_slowed_and_keeps_nobody_else_out() {
    let (secured, admin) = Secured::started(1).await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps) PASSWORD('word')").await;
    mqsc(&admin, "DEFINE USER(neighbour) GROUPS(apps) PASSWORD('word')").await;
    let address = &secured.members[0].address;
    let attempt = async |dialer: Dialer| converse(&dialer, address, hello(&dialer, ""), None).await;
    // One stale password is one guess, however often it comes.
    for _ in 0..30 {
        assert_eq!(attempt(secured.by_password("app", "stale")).await, REFUSED);
    }
    assert_eq!((attempt(secured.by_password("app", "word")).await, hashes(&secured)), (Ok(()), 2));

    let start = Instant::now();
    let outcomes = join_all(numbers(0..100).iter().map(|guess| attempt(secured.by_password("app", guess)))).await;
    assert!(outcomes.iter().all(Result::is_err));
    assert!(hashes(&secured) <= 2 + 11 + start.elapsed().as_secs() as usize / 2, "{}", hashes(&secured));
    assert_contains(&secured.log(0), "too many wrong ones");
    let elsewhere = secured.by_certificate("app").signed_in("app", "word");
    for dialer in [secured.by_password("neighbour", "word"), elsewhere] {
        secured.options_of(&dialer).connect().await.unwrap();
    }
}

#[tokio::test]
async fn an_unknown_user_costs_and_hears_the_same_as_a_wrong_password() {
    let (secured, admin) = Secured::started(1).await;
    mqsc(&admin, "DEFINE USER(app) GROUPS(apps) PASSWORD('word')").await;
    let refusal = async |user| secured.options_of(&secured.by_password(user, "guess")).connect().await.err().unwrap();
    let known = refusal("app").await;
    assert_eq!((known.reason(), hashes(&secured)), (Reason::NOT_AUTHORIZED, 1));
    assert_eq!((refusal("ghost").await.to_string(), hashes(&secured)), (known.to_string(), 2));
}

#[tokio::test]
async fn no_password_or_message_body_is_logged_and_no_password_is_stored() {
    let (secured, admin) = Secured::started(3).await;
    let script = "DEFINE USER(app) GROUPS(apps) PASSWORD('hidden-right')\n\
                  DEFINE USER(bad) GROUPS(absent) PASSWORD('hidden-refused')\n\
                  DEFINE USER(bad) PASSWORD('hidden-malformed') NONSENSE\n\
                  DEFINE CHANNEL(C) CHLTYPE(SDR) CONNAME('localhost(1)') XMITQ(OUT) PASSWORD('hidden-other')\n\
                  DISPLAY USER(*) ALL\n";
    let mut told = vec![format!("{:?}", secured.call("mqsc", script).await)];
    for (member, address) in secured.addresses().iter().enumerate() {
        for password in ["hidden-right", "hidden-wrong"] {
            let dialer = secured.by_password("app", password);
            let mut stub = dialer.connect(address).await.unwrap();
            for queue in ["IN", "OUT"] {
                told.push(format!("{:?}", stub.put(put_request(queue, "private-body")).await));
            }
            told.push(format!("{:?}", secured.options_of(&dialer).connect().await.err()));
            told.push(format!("{:?}", secured.https_get(&dialer, member, "/status", "").await));
        }
    }
    assert_eq!(attribute(&admin, "IN", "CURDEPTH").await, 3);
    told.push(secured.call("audit", "").await.succeeds());
    told.extend((0..3).map(|member| secured.log(member)));
    for text in told {
        // The fourth is how "app:hidden" begins in an authorization header.
        for secret in ["hidden-", "private-body", "$argon2", "YXBwOmhpZGRl"] {
            assert!(!text.contains(secret), "{secret} is in:\n{text}");
        }
    }
    let grep = |text: &str| {
        std::process::Command::new("grep")
            .args(["-rq", "--exclude=reserve", text])
            .arg(&secured.members[0].data)
            .status()
    };
    until("the log to have the message", async || grep("private-body").unwrap().success()).await;
    assert!(!grep("hidden-").unwrap().success());
}
