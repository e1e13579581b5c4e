//! A subscription as publishing needs it, and the attributes that an application may set.

use std::ops::Deref;
use std::sync::Arc;

use keelmq_content::selector::Selector;
use keelmq_content::topic::{Pattern, Scheme};
use keelmq_model::{Id, Object, PackedMessage, Reason, Refusal, Subscribe, fold_user};

use crate::commands::RESOLVED_TOPIC;
use crate::leader::Consumer;

#[derive(Clone)]
pub(super) struct Subscriber {
    pub(super) terms: Arc<Terms>,
    /// The handle that last took hold of it. That handle may be gone.
    pub(super) holder: Option<Consumer>,
    /// Since this member became active.
    pub(super) delivered: u64,
    pub(super) last_delivery_ms: u64,
    /// When a handle last took hold of it, since then too.
    pub(super) resumed_ms: u64,
    /// Whether its user may have publications, and when that was decided.
    pub(super) cleared: Option<(u64, bool)>,
}

/// A subscription's attributes, read once.
pub(super) struct Terms {
    pub(super) id: u64,
    pub(super) name: String,
    /// Blank if it is the administrators'.
    pub(super) user: String,
    pub(super) is_managed: bool,
    pub(super) pattern: Pattern,
    pub(super) selector: Option<Selector>,
    pub(super) queue: String,
    pub(super) queue_manager: String,
    pub(super) durable: bool,
    pub(super) correlation_id: Id,
    /// `None` keeps the publisher's, and `Some(None)` takes the queue's default.
    pub(super) priority: Option<Option<u32>>,
    pub(super) user_data: String,
    /// `PSPROP`.
    pub(super) properties: String,
    pub(super) on_request: bool,
    pub(super) local_only: bool,
    pub(super) expires_at_ms: u64,
}

impl Deref for Subscriber {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.terms
    }
}

impl Terms {
    pub(super) fn new(id: u64, object: &Object) -> Result<Self, Refusal> {
        let scheme = if object.is("WSCHEMA", "CHAR") { Scheme::Character } else { Scheme::Topic };
        let selector =
            Some(object.text("SELECTOR")).filter(|text| !text.is_empty()).map(Selector::parse).transpose()?;
        let digits = Some(object.text("DESTCORL")).filter(|digits| !digits.is_empty()).unwrap_or(object.text("SUBID"));
        let correlation_id =
            hex::decode(if digits == "0" { "00" } else { digits }).ok().and_then(|bytes| Id::new(bytes).ok());
        Ok(Self {
            id,
            name: object.name.clone(),
            user: fold_user(object.text("SUBUSER").trim()),
            is_managed: object.is("DESTCLAS", "MANAGED"),
            pattern: Pattern::new(object.get(RESOLVED_TOPIC).map_or("", |topic| topic.text()), scheme)?,
            selector,
            queue: object.text("DEST").into(),
            queue_manager: object.text("DESTQMGR").into(),
            durable: object.is("DURABLE", "YES"),
            correlation_id: correlation_id.ok_or_else(|| Reason::ATTR_VALUE_ERROR.because("DESTCORL is not an id"))?,
            priority: (!object.is("PUBPRTY", "ASPUB")).then(|| object.integer("PUBPRTY").try_into().ok()),
            user_data: object.text("USERDATA").into(),
            properties: object.text("PSPROP").into(),
            on_request: object.is("REQONLY", "YES"),
            local_only: object.is("SUBSCOPE", "QMGR"),
            expires_at_ms: (object.integer("EXPIRY") as u64).saturating_mul(100).saturating_add(object.created_ms),
        })
    }

    /// For a publication whose topic it matches. Wildcards within the first `blocked_within` bytes do not count.
    pub(super) fn accepts(&self, message: &PackedMessage, blocked_within: usize, now_ms: u64) -> bool {
        let is_blocked = self.pattern.is_wild() && self.pattern.fixed_prefix().len() < blocked_within;
        !is_blocked
            && now_ms < self.expires_at_ms
            && self.selector.as_ref().is_none_or(|it| it.matches_packed(message, 0))
    }

    /// Whether its copy of a publication is like any other's.
    pub(super) fn is_plain(&self) -> bool {
        self.user_data.is_empty() && !["NONE", "RFH2"].contains(&self.properties.as_str())
    }
}

/// Sets what an application may alter.
pub(super) fn with_terms(mut object: Object, asked: &Subscribe, now_ms: u64) -> Result<Object, Refusal> {
    if asked.correlation_id.len() > Id::LENGTH
        || asked.priority.is_some_and(|it| it > 9)
        || asked.user_data.len() > 10_240
    {
        return Err(
            Reason::OPTIONS_ERROR.because("a subscription's correlation id, priority or user data is too large")
        );
    }
    object.attributes.retain(|keyword, _| !["PUBPRTY", "EXPIRY"].contains(&keyword.as_str()));
    if let Some(priority) = asked.priority {
        object = object.with("PUBPRTY", u64::from(priority));
    }
    if let Some(lifetime_ms) = asked.lifetime_ms {
        let since_creation_ms = lifetime_ms.saturating_add(now_ms.saturating_sub(object.created_ms));
        object = object.with("EXPIRY", since_creation_ms.div_ceil(100).min(999_999_999));
    }
    Ok(object.with("DESTCORL", hex::encode_upper(&asked.correlation_id)).with("USERDATA", asked.user_data.as_str()))
}
