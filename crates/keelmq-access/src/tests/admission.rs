use fastrand::Rng;
use keelmq_model::distinguished::Name;
use keelmq_model::{Object, ObjectKind, PasswordCheck, Proof};

use super::{for_seeds, object, pick, policy_of};
use crate::{
    Admission, Applicant, Audience, Authority, Caller, Claim, Denial, Entity, Grant, ObjectType, Policy, Rule,
    channel_profile_matches,
};

const HASH: &str = "hash";

fn rule(profile: &str, attributes: &str) -> Rule {
    Rule::new(object(ObjectKind::ChannelRule, "", attributes).with("CHLAUTH", profile)).unwrap()
}

/// The users `ann`, `bob` and the administrator `boss`, who may all connect.
fn staffed(rules: &[(&str, &str)]) -> Policy {
    let users = [("ann", "staff"), ("bob", "staff"), ("boss", "mqm")];
    let mut objects = Vec::from(
        users.map(|(name, group)| object(ObjectKind::User, name, "").with("GROUPS", group).with("PWHASH", HASH)),
    );
    let (r#type, entity) = (ObjectType::QueueManager, Entity::Group("staff"));
    objects.push(Grant { r#type, profile: "self", entity, authority: Authority::CONNECT }.record());
    objects.extend(rules.iter().map(|(profile, attributes)| rule(profile, attributes).record));
    policy_of(&objects)
}

fn certificate(user: &str) -> Proof {
    Proof { subject: format!("CN={user},O=Shop"), issuer: "CN=CA".into(), ..Proof::default() }
}

fn password() -> Proof {
    Proof { password: PasswordCheck::Right.into(), password_hash: HASH.into(), ..Proof::default() }
}

fn admit(policy: &Policy, channel: &str, address: &str, user: &str, proof: &Proof) -> Result<Admission, Denial> {
    let (name, attributes) = channel.split_once(' ').unwrap_or((channel, ""));
    let channel = &object(ObjectKind::ServerConnectionChannel, name, attributes);
    policy.admit(&Applicant { channel, address, claim: Claim::User(user), proof })
}

/// Whom the certificate of `user` acts as, on the channel APP.IN.
fn acts_as(rules: &[(&str, &str)], user: &str) -> Option<String> {
    admit(&staffed(rules), "APP.IN", "10.1.2.3", "", &certificate(user)).ok().map(|it| it.principal.name)
}

#[test]
fn the_profile_counts_first_then_the_type_then_the_details() {
    let weakest_first = [
        ("*", "TYPE=SSLPEERMAP SSLPEER=CN=ann,O=Shop"),
        ("APP.*", "TYPE=USERMAP CLNTUSER=ann"),
        ("APP.IN", "TYPE=ADDRESSMAP ADDRESS=*"),
        ("APP.IN", "TYPE=ADDRESSMAP ADDRESS=10.1.*"),
        ("APP.IN", "TYPE=ADDRESSMAP ADDRESS=10.1.2.3"),
        ("APP.IN", "TYPE=USERMAP CLNTUSER=ann"),
        ("APP.IN", "TYPE=USERMAP CLNTUSER=ann ADDRESS=10.*"),
        ("APP.IN", "TYPE=SSLPEERMAP SSLPEER=O=Shop"),
        ("APP.IN", "TYPE=SSLPEERMAP SSLPEER=CN=a*"),
        ("APP.IN", "TYPE=SSLPEERMAP SSLPEER=CN=ann"),
        ("APP.IN", "TYPE=SSLPEERMAP SSLPEER=CN=ann SSLCERTI=CN=CA"),
    ];
    for (weak, strong) in weakest_first.iter().zip(&weakest_first[1..]) {
        let [refusing, mapping] = [format!("{} USERSRC=NOACCESS", weak.1), format!("{} MCAUSER=bob", strong.1)];
        assert_eq!(acts_as(&[(weak.0, &refusing)], "ann"), None, "{weak:?}");
        assert_eq!(acts_as(&[(weak.0, &refusing), (strong.0, &mapping)], "ann").as_deref(), Some("bob"), "{strong:?}");
    }
}

#[test]
fn no_map_gets_past_a_block() {
    let map = ("APP.IN", "TYPE=USERMAP CLNTUSER=ann MCAUSER=boss");
    assert_eq!(acts_as(&[map], "ann").as_deref(), Some("boss"));
    for block in ["BLOCKADDR ADDRLIST=9.*,10.*", "BLOCKUSER USERLIST=ANN", "BLOCKUSER USERLIST=*mqadmin"] {
        assert_eq!(acts_as(&[map, ("*", &format!("TYPE={block}"))], "ann"), None, "{block}");
    }
}

#[test]
fn a_more_specific_list_of_users_lifts_another_unless_it_only_warns() {
    let everywhere = ("*", "TYPE=BLOCKUSER USERLIST=*MQADMIN");
    assert!(acts_as(&[everywhere, ("APP.*", "TYPE=BLOCKUSER USERLIST=nobody")], "boss").is_some());
    assert!(acts_as(&[everywhere, ("APP.*", "TYPE=BLOCKUSER USERLIST=nobody WARN=YES")], "boss").is_none());
}

#[test]
fn a_record_that_warns_leaves_the_decision_to_the_next() {
    let warning = ("APP.IN", "TYPE=USERMAP CLNTUSER=ann USERSRC=NOACCESS WARN=YES");
    let admitted = admit(&staffed(&[warning]), "APP.IN", "10.1.2.3", "", &certificate("ann")).unwrap();
    assert_eq!(admitted.warnings.len(), 1);
    assert_eq!(acts_as(&[warning, ("*", "TYPE=ADDRESSMAP ADDRESS=* USERSRC=NOACCESS")], "ann"), None);
}

#[test]
fn no_rule_or_fixed_user_admits_a_stranger_who_proves_nothing() {
    let maps = [("*", "TYPE=ADDRESSMAP ADDRESS=* MCAUSER=mqm"), ("*", "TYPE=USERMAP CLNTUSER=boss MCAUSER=mqm")];
    let mut policy = staffed(&maps);
    for manager in ["", "CHLAUTH=DISABLED CONNAUTH="] {
        policy.set(&object(ObjectKind::QueueManager, "QM1", manager));
        let stale = Proof { password_hash: "another".into(), ..password() };
        for proof in [Proof::default(), certificate("nobody"), certificate("boss,CN=ann"), stale] {
            assert!(admit(&policy, "APP.IN MCAUSER=mqm", "10.1.2.3", "boss", &proof).is_err(), "{}", proof.subject);
        }
    }
}

#[test]
fn a_password_prevails_over_a_fixed_user_only_with_adoptctx() {
    let mut policy = staffed(&[]);
    policy.set(&object(ObjectKind::QueueManager, "QM1", "CONNAUTH=A"));
    for (adopts, expected) in [("YES", ["ann", "bob"]), ("NO", ["bob", "bob"])] {
        policy.set(&object(ObjectKind::AuthInfo, "A", "").with("ADOPTCTX", adopts));
        let user = |proof| admit(&policy, "APP.IN MCAUSER=BOB", "10.1.2.3", "Ann", &proof).unwrap().principal.name;
        assert_eq!([password(), certificate("ann")].map(user), expected);
    }
}

fn any_map(random: &mut Rng) -> Rule {
    let whom = [
        "ADDRESSMAP",
        "USERMAP CLNTUSER=ann",
        "USERMAP CLNTUSER=bob",
        "SSLPEERMAP SSLPEER=CN=ANN",
        "SSLPEERMAP SSLPEER=CN=b*",
        "SSLPEERMAP SSLPEER=O=Shop",
        "QMGRMAP QMNAME=QM*",
    ];
    let [whom, address, effect, profile] = [
        &whom[..],
        &["*", "10.*", "10.1.2.3", "10.1.2.4", "::1"],
        &["USERSRC=NOACCESS", "USERSRC=CHANNEL", "MCAUSER=ann", "MCAUSER=boss", "USERSRC=CHANNEL CHCKCLNT=REQUIRED"],
        &["*", "APP.*", "*.IN", "APP.IN", "APP.OUT"],
    ]
    .map(|choices| pick(random, choices));
    rule(profile, &format!("TYPE={whom} ADDRESS={address} {effect}"))
}

#[test]
fn the_index_finds_the_map_that_a_search_of_all_would() {
    for_seeds(500, |seed, random| {
        let (mut policy, mut rules) = (staffed(&[]), Vec::<Rule>::new());
        for _ in 0..12 {
            let rule = any_map(random);
            rules.retain(|other| other.record.name != rule.record.name);
            if random.u8(..4) == 0 {
                policy.remove(&rule.record);
            } else {
                policy.set(&rule.record);
                rules.push(rule);
            }
        }
        let (user, channel) = (pick(random, &["ann", "bob"]), pick(random, &["APP.IN", "APP.OUT", "X.IN"]));
        let caller = Caller {
            subject: random.bool().then(|| Name::parse(&certificate(user).subject).unwrap()),
            user: Some(user.into()),
            ..Caller::at(pick(random, &["10.1.2.3", "10.1.2.4", "::1"]))
        };
        let applying =
            rules.iter().filter(|rule| channel_profile_matches(rule.profile(), channel) && rule.maps(&caller));
        let expected = applying.max_by(|one, other| one.precedence(other)).map(Rule::record);
        assert_eq!(policy.deciding_rule(channel, "", &caller), expected, "seed {seed}");
    });
}

#[test]
fn a_change_for_another_audience_changes_no_admission() {
    for_seeds(300, |seed, random| {
        let mut policy = staffed(&[]);
        let user = pick(random, &["ann", "bob", "eve"]);
        let proof = if random.bool() { certificate(user) } else { password() };
        let (channel, address) = (pick(random, &["APP.IN", "APP.OUT"]), pick(random, &["10.1.2.3", "::1"]));
        for _ in 0..30 {
            let before = admit(&policy, channel, address, user, &proof);
            let changed: Object = match random.u8(..5) {
                0 => object(ObjectKind::User, pick(random, &["ann", "bob", "boss", "eve"]), "GROUPS=staff"),
                _ => any_map(random).record,
            };
            let is_removed = random.u8(..3) == 0;
            let audience =
                if is_removed { Audience::of_removing(&changed) } else { Audience::of_setting(&changed, &policy) };
            assert!(if is_removed { policy.remove(&changed) } else { policy.set(&changed) });
            if let Ok(before) = before
                && audience.is_none_or(|it| it != Audience::Everyone && !before.audiences.contains(&it))
            {
                assert_eq!(admit(&policy, channel, address, user, &proof), Ok(before), "seed {seed}: {changed:?}");
            }
        }
    });
}
