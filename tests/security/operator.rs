//! The socket in a member's data directory.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn the_operator_gets_in_when_nobody_else_can_and_sees_the_status_without_a_quorum() {
    let mut secured = Secured::new(3);
    // Longer than the address of a socket can be.
    secured.members.iter_mut().for_each(|member| member.data.push("long".repeat(40)));
    let (mut secured, admin) = secured.set_up().await;
    let active = secured.active().await.unwrap();
    let (standby, other) = ((active + 1) % 3, (active + 2) % 3);
    let data = secured.members[standby].data.clone();
    assert_eq!(std::fs::metadata(data.join("operator.sock")).unwrap().permissions().mode() & 0o777, 0o600);
    let operate = |arguments: &'static str, input: &'static str| {
        run(keelmq(arguments.split(' ').chain(["--operator", data.to_str().unwrap()])), input)
    };
    drop(admin);

    let lock_out = "SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('*')\nSTOP CHANNEL(SYSTEM.DEF.SVRCONN)\n";
    operate("mqsc", lock_out).await.succeeds();
    assert_eq!(reason(secured.options().connect().await), Reason::NOT_AUTHORIZED);
    operate("put IN", "kept\n").await.succeeds();
    secured.members[active].kill();
    assert_eq!(operate("get IN --count 1", "").await.succeeds(), "kept\n");
    operate("mqsc", "SET CHLAUTH('*') TYPE(BLOCKADDR) ACTION(REMOVEALL)\n").await.succeeds();
    let address = [secured.members[standby].address.clone()];
    until("the block to end", async || secured.dialer().ask_status(&address).await.is_ok()).await;

    secured.members[other].kill();
    assert_contains(&operate("status", "").await.succeeds(), "waiting for a majority");
    assert_contains(&secured.call("status", "").await.succeeds(), "waiting for a majority");
    assert!(secured.nobody().ask_status(&address).await.is_err());
}

#[tokio::test]
async fn a_member_that_has_not_formed_is_unavailable_and_refuses_nobody() {
    let mut secured = Secured::new(3);
    secured.start(0).unwrap();
    until("an answer", async || secured.call("status", "").await.errors.contains("knows no users")).await;
    secured.call("status", "").await.fails(1, "no member answers");
}
