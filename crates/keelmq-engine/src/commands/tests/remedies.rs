//! The command that a refusal suggests, parsed and run, gets its caller past the rule that refused.

use fastrand::Rng;
use keelmq_access::{Applicant, Authority, Claim, ObjectType};
use keelmq_model::{Proof, Standing};

use super::*;

const SEEDS: u64 = 400;

/// One word from each of the groups between braces, as in `DEFINE {QLOCAL|QALIAS}(A)`.
fn expand(random: &mut Rng, template: &str) -> String {
    let pieces = template.split(['{', '}']).map(|piece| piece.split('|').collect::<Vec<_>>());
    pieces.map(|choices| choices[random.usize(..choices.len())]).collect()
}

fn furnished(random: &mut Rng, templates: &[&str]) -> Objects {
    let mut objects = Objects::after(&[
        "DEF GROUP(staff)",
        "DEF USER(ann) GROUPS(staff)",
        "DEF USER(boss) GROUPS(mqm)",
        "DEF CHL(APP.IN) CHLTYPE(SVRCONN)",
        "DEF TOPIC(APP.NEWS) TOPICSTR('news')",
    ]);
    for _ in 0..random.usize(..10) {
        let template = templates[random.usize(..templates.len())];
        objects.run(&expand(random, template));
    }
    objects
}

impl Objects {
    /// Runs remedies until `check` passes, and counts them. No rule may refuse twice.
    fn remedy(&mut self, seed: u64, check: impl Fn(&Self) -> Result<(), Denial>) -> usize {
        let mut rules = Vec::new();
        while let Err(Denial { rule, remedy }) = check(self) {
            assert!(!rules.contains(&rule), "seed {seed}: {rule}, again");
            self.run(&remedy.unwrap_or_else(|| panic!("seed {seed}: no remedy for {rule}")));
            rules.push(rule);
        }
        rules.len()
    }
}

#[test]
fn one_grants_what_was_lacking_and_takes_nothing_away() {
    let record = "SET AUTHREC PROFILE('{**|APP.*|APP.**|APP.IN|APP.NEWS|*.IN}') {PRINCIPAL(ann)|GROUP(staff)} \
        {OBJTYPE(QUEUE) AUTHADD(GET)|OBJTYPE(QUEUE) AUTHADD(PUT,SETID)|OBJTYPE(QUEUE) AUTHRMV(ALL)|OBJTYPE(TOPIC) AUTHADD(SUB)}";
    let (ann, mut remedies) = (Principal::user("ann"), 0);
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let mut objects = furnished(random, &[record]);
        let (queue, topic) = (expand(random, "{APP.IN|APP.X|app.in|X.IN|APP}"), expand(random, "{news|news/#|it's}"));
        let needed = Authority::parse(&expand(random, "{GET|PUT,PASSID|BROWSE,GET}"), ObjectType::Queue).unwrap();
        let before = objects.policy.held(&ann, ObjectType::Queue, &queue);
        let counts = [
            objects.remedy(seed, |it| it.policy.permits(&ann, ObjectType::Queue, &queue, needed)),
            objects.remedy(seed, |it| it.policy.permits_topic(&ann, &topic, Authority::PUB | Authority::SUB)),
        ];
        assert!(counts.iter().all(|count| *count <= 1), "seed {seed}: {counts:?}");
        assert_eq!(objects.policy.held(&ann, ObjectType::Queue, &queue), before | needed, "seed {seed}");
        remedies += counts[0];
    }
    assert!(remedies > SEEDS as usize / 2);
}

#[test]
fn those_of_a_command_end_in_its_being_allowed() {
    for text in [
        "DEF QA(APP.A) TARGET(APP.B)",
        "DEF QR(APP.R) RNAME(Q) RQMNAME(FAR) XMITQ(WAY)",
        "DEF QL(APP.Q) LIKE(SYSTEM.DEAD.LETTER.QUEUE) BOQNAME(B) INITQ(I) PROCESS(P)",
        "DEF TOPIC(T) TOPICSTR('news/more')",
        "DEF SUB(S) TOPICSTR('news/#') DEST(Q)",
        "CLEAR TOPICSTR('news')",
        "RESET CHL(APP.IN)",
        "ALTER CHL(APP.IN) CHLTYPE(SVRCONN) MCAUSER(boss)",
        "DIS CHLAUTH(*)",
        "DEF GROUP(new)",
    ] {
        for user in ["ann", "undefined"] {
            let mut objects = furnished(&mut Rng::with_seed(0), &["ALTER QMGR DESCR(x)"]);
            assert_ne!(objects.remedy(0, |it| authorize(&command(text), &Principal::user(user), it, 0)), 0, "{text}");
        }
    }
}

#[test]
fn those_of_a_sign_in_end_in_its_being_admitted() {
    let templates = [
        "SET CHLAUTH({*|APP.*|APP.IN}) ACTION(REPLACE) ADDRESS('{*|10.*|10.1.2.3|::1}') \
         TYPE({ADDRESSMAP)|USERMAP) CLNTUSER(ann)|SSLPEERMAP) SSLPEER('CN=*')|SSLPEERMAP) SSLPEER('O=It''s')} \
         {USERSRC(NOACCESS)|USERSRC(NOACCESS) WARN(YES)|MCAUSER(boss)|MCAUSER(app) CHCKCLNT(REQUIRED)}",
        "SET CHLAUTH({*|APP.IN}) TYPE(QMGRMAP) QMNAME({QM2|QM*}) {USERSRC(NOACCESS)|MCAUSER(app)} ACTION(REPLACE)",
        "SET CHLAUTH({*|APP.*|APP.IN}) TYPE(BLOCKUSER) USERLIST({'*MQADMIN'|ann|ann,app,nobody})",
        "SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('{10.*|10.1.2.3|::1|9.9.9.9}')",
        "ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) {CHCKCLNT|CHCKLOCL}({REQUIRED|REQDADM})",
        "ALTER CHL(APP.IN) CHLTYPE(SVRCONN) {MCAUSER(app)|SSLPEER('CN=other')|SSLCIPH(ANY)}",
    ];
    let certified = |name: &str| Proof { subject: format!("CN={name},O=It's"), ..Proof::default() };
    let callers = [
        (Claim::User(""), certified("ann")),
        (Claim::User(""), certified("boss")),
        (Claim::User(""), certified("newcomer")),
        (Claim::User("ann"), Proof { standing: Standing::Local.into(), ..Proof::default() }),
        (Claim::QueueManager("QM2"), Proof { queue_manager: "QM2".into(), ..certified("qmgr:QM2") }),
    ];
    let mut remedies = 0;
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let mut objects = furnished(random, &templates);
        let ((claim, proof), address) = (&callers[random.usize(..callers.len())], &expand(random, "{10.1.2.3|::1}"));
        remedies += objects.remedy(seed, |it| {
            let channel = it.object(Namespace::Channel, "APP.IN").unwrap().0;
            it.policy.admit(&Applicant { channel, address, claim: *claim, proof }).map(drop)
        });
    }
    assert!(remedies > SEEDS as usize);
}
