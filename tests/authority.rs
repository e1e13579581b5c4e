//! Security scripts, on real members.

use keelmq_client::Reason;

use crate::support::*;

const LOCKDOWN: &str = "SET CHLAUTH(*) TYPE(BLOCKUSER) USERLIST('*MQADMIN')
SET CHLAUTH(*) TYPE(ADDRESSMAP) ADDRESS(*) USERSRC(NOACCESS)
DEFINE AUTHINFO(STRICT) AUTHTYPE(IDPWOS) CHCKCLNT(REQUIRED) CHCKLOCL(REQUIRED)
ALTER QMGR CONNAUTH(STRICT)
REFRESH SECURITY(*) TYPE(CONNAUTH)
DEFINE USER(app) PASSWORD('open sesame')
SET CHLAUTH(SYSTEM.DEF.SVRCONN) TYPE(USERMAP) CLNTUSER(app) USERSRC(CHANNEL)
SET AUTHREC OBJTYPE(QMGR) PRINCIPAL(app) AUTHADD(CONNECT)
SET AUTHREC PROFILE(IN) OBJTYPE(QUEUE) PRINCIPAL(app) AUTHADD(PUT)
";

#[tokio::test]
async fn a_script_that_shuts_applications_out_of_an_open_member_leaves_mqsc_in() {
    let (fixture, _session) = Fixture::started(1).await;
    let transcript = fixture.call("mqsc", LOCKDOWN).await.succeeds();
    assert!(!transcript.contains("sesame"), "{transcript}");

    assert_eq!(reason(fixture.options().connect().await), Reason::NOT_AUTHORIZED);
    let app = fixture.options().user("app", "open sesame").connect().await.unwrap();
    app.send("IN", "one").await.unwrap();
    assert_contains(&fixture.call("mqsc", "DISPLAY QLOCAL(IN) CURDEPTH").await.succeeds(), "CURDEPTH(1)");
    fixture.call("status", "").await.succeeds();
}
