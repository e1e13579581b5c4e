//! Who calls, and switching over.

use axum::Json;
use keelmq_model::{Hello, Reason, Refusal, SwitchoverRequest};
use serde::Deserialize;
use serde_json::json;
use tonic::Status;

use super::{Answer, Asked, State};
use crate::gate;
use crate::http::Guest;
use crate::unary::refusal_of;

/// It needs no quorum.
pub(super) async fn caller(console: State, guest: Guest) -> Answer {
    let (member, mut hello) = (&console.member, Hello { administrative: true, ..guest.hello });
    gate::check_password(member, &mut hello).await?;
    let admission = member.router.ask(|engine| engine.rules()).await?.sign_in(&hello);
    let user = admission.map_err(|denial| denial.refusal())?.principal.name;
    Ok(Json(json!({ "user": user, "member": member.settings.name, "is_secured": member.settings.tls.is_some() })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Switchover {
    to: String,
}

pub(super) async fn switch_over(console: State, guest: Guest, Asked(Switchover { to }): Asked<Switchover>) -> Answer {
    let client = guest.dialer(&console.member).connect(&console.member.settings.name).await;
    let mut client = client.map_err(|error| Reason::Q_MGR_NOT_AVAILABLE.because(error.to_string()))?;
    let refused = |status: Status| -> Refusal {
        refusal_of(&status).unwrap_or_else(|| Reason::CALL_INTERRUPTED.because(status.message()))
    };
    let answer = client.switchover(SwitchoverRequest { to }).await.map_err(refused)?;
    Ok(Json(json!({ "active": answer.into_inner().active })))
}
