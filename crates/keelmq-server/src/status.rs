//! The members' status, for gRPC, HTTP and the command line.

use keelmq_model::{MemberStatus, StatusResponse};
use keelmq_raft::Role;
use serde_json::json;

use crate::member::Member;

pub(crate) fn describe(member: keelmq_raft::MemberStatus) -> MemberStatus {
    MemberStatus {
        name: member.name,
        address: member.address,
        role: match member.role {
            Role::Active => "active",
            Role::Standby => "standby",
            Role::Learner => "learner",
            Role::Unreachable => "unreachable",
        }
        .into(),
        in_sync: member.in_sync,
        term: member.term,
        last_index: member.last_index,
        applied_index: member.applied_index,
        id: member.id,
        free_bytes: member.free_bytes,
        preferred: member.preferred,
        version: member.version,
        format_level: member.format_level,
        tls_expires: member.tls_expires,
        warnings: member.warnings,
        problem: member.problem.unwrap_or_default(),
    }
}

pub(crate) async fn status(member: &Member) -> StatusResponse {
    let status = member.replica.status().await;
    StatusResponse {
        queue_manager: member.settings.queue_manager.clone(),
        identity: status.identity.map(|identity| format!("{identity:032x}")).unwrap_or_default(),
        members: status.members.into_iter().map(describe).collect(),
        awaiting: status.awaiting.unwrap_or_default(),
        mode: Some(member.router.mode()),
    }
}

pub fn status_json(status: &StatusResponse) -> serde_json::Value {
    let unless_empty = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let member = |it: &MemberStatus| {
        json!({
            "name": it.name, "address": it.address, "role": it.role, "in_sync": it.in_sync,
            "term": it.term, "last_index": it.last_index, "applied_index": it.applied_index,
            "id": format!("{:016x}", it.id), "free_bytes": it.free_bytes, "preferred": it.preferred,
            "version": unless_empty(&it.version), "format_level": it.format_level,
            "tls_expires": it.tls_expires, "warnings": it.warnings,
            "problem": unless_empty(&it.problem),
        })
    };
    json!({
        "qmgr": status.queue_manager,
        "identity": unless_empty(&status.identity),
        "awaiting": unless_empty(&status.awaiting),
        "quiescing": status.mode.unwrap_or_default().quiescing,
        "delivery_held": status.mode.unwrap_or_default().delivery_held,
        "format_level": status.mode.unwrap_or_default().format_level,
        "members": status.members.iter().map(member).collect::<Vec<_>>(),
    })
}
