//! The members' status, for gRPC, HTTP and the command line.

use std::net::IpAddr;

use keelmq_model::{MemberStatus, StatusResponse, parse_address, split_address};
use keelmq_raft::Role;
use serde_json::json;

use crate::member::Member;

pub(crate) fn describe(member: keelmq_raft::MemberStatus) -> MemberStatus {
    MemberStatus {
        http_url: http_url(&member.http, &member.address, member.tls_expires.is_some()).unwrap_or_default(),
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

/// A member that listens on every interface is taken to be where the other members reach it.
fn http_url(http: &str, address: &str, is_secured: bool) -> Option<String> {
    let scheme = if is_secured { "https" } else { "http" };
    let (host, port) = split_address(http)?;
    let is_everywhere = host.parse::<IpAddr>().is_ok_and(|host| host.is_unspecified());
    let (host, _) = if is_everywhere { address } else { http }.rsplit_once(':')?;
    Some(format!("{scheme}://{}/", parse_address(&format!("{host}:{port}")).ok()?))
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
            "problem": unless_empty(&it.problem), "http_url": unless_empty(&it.http_url),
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

#[cfg(test)]
mod tests {
    #[test]
    fn an_http_port_on_every_interface_goes_by_the_members_host() {
        let url = |http| super::http_url(http, "a.mq.example:1414", true);
        assert_eq!(url("0.0.0.0:9443").as_deref(), Some("https://a.mq.example:9443/"));
        assert_eq!(url("[::1]:80").as_deref(), Some("https://[::1]:80/"));
        assert_eq!([url(""), url("x; script-src *:80")], [None, None]);
    }
}
