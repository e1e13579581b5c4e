//! The parameters of a request that have yet to be made sense of.

use std::collections::BTreeMap;

use keelmq_model::Refusal;

use crate::numbers::*;
use crate::{Data, Parameter, refusal};

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub refusal: Refusal,
    /// The parameter that is to blame.
    pub parameter: Option<i32>,
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, parameter: None }
    }
}

impl Fault {
    pub(super) fn of(id: i32, reason: i32, complaint: &str) -> Self {
        Self { refusal: refusal(reason, format!("parameter {id} {complaint}")), parameter: Some(id) }
    }

    pub(super) fn missing(id: i32) -> Self {
        Self::of(id, MQRCCF_PARM_COUNT_TOO_SMALL, "is needed")
    }

    pub(super) fn stray(id: i32, data: &Data) -> Self {
        let reason = match data {
            Data::Integer(_) | Data::Integer64(_) => MQRCCF_CFIN_PARM_ID_ERROR,
            Data::Text(_) => MQRCCF_CFST_PARM_ID_ERROR,
            Data::Bytes(_) => MQRCCF_CFBS_PARM_ID_ERROR,
            Data::Integers(_) | Data::Integers64(_) => MQRCCF_CFIL_PARM_ID_ERROR,
            Data::Texts(_) => MQRCCF_CFSL_PARM_ID_ERROR,
            Data::Group(_) => MQRCCF_CFGR_PARM_ID_ERROR,
            Data::IntegerFilter(..) => MQRCCF_CFIF_PARM_ID_ERROR,
            Data::TextFilter(..) => MQRCCF_CFSF_PARM_ID_ERROR,
            Data::BytesFilter(..) => MQRCCF_CFBF_PARM_ID_ERROR,
        };
        Self::of(id, reason, "is not one that this command takes, or is of the wrong type")
    }
}

pub(super) struct Given<'a> {
    pub(super) rest: BTreeMap<i32, &'a Data>,
    pub(super) filter: Option<&'a Parameter>,
}

impl<'a> Given<'a> {
    pub(super) fn new(parameters: &'a [Parameter]) -> Result<Self, Fault> {
        let mut given = Self { rest: BTreeMap::new(), filter: None };
        for parameter @ Parameter { id, data } in parameters {
            let (is_repeated, reason) = match data {
                Data::IntegerFilter(..) | Data::TextFilter(..) | Data::BytesFilter(..) => {
                    (given.filter.replace(parameter).is_some(), MQRCCF_TOO_MANY_FILTERS)
                }
                Data::Text(_) => (given.rest.insert(*id, data).is_some(), MQRCCF_CFST_DUPLICATE_PARM),
                Data::Texts(_) => (given.rest.insert(*id, data).is_some(), MQRCCF_CFSL_DUPLICATE_PARM),
                Data::Bytes(_) => (given.rest.insert(*id, data).is_some(), MQRCCF_CFBS_DUPLICATE_PARM),
                _ => (given.rest.insert(*id, data).is_some(), MQRCCF_CFIN_DUPLICATE_PARM),
            };
            if is_repeated {
                return Err(Fault::of(*id, reason, "is one too many of its kind"));
            }
        }
        Ok(given)
    }

    fn take<T>(&mut self, id: i32, read: impl FnOnce(&'a Data) -> Option<T>) -> Result<Option<T>, Fault> {
        self.rest.remove(&id).map(|data| read(data).ok_or_else(|| Fault::stray(id, data))).transpose()
    }

    pub(super) fn integer(&mut self, id: i32) -> Result<Option<i32>, Fault> {
        self.take(id, |data| if let Data::Integer(value) = data { Some(*value) } else { None })
    }

    pub(super) fn integers(&mut self, id: i32) -> Result<Option<&'a [i32]>, Fault> {
        self.take(id, |data| match data {
            Data::Integer(value) => Some(std::slice::from_ref(value)),
            Data::Integers(values) => Some(&values[..]),
            _ => None,
        })
    }

    pub(super) fn text(&mut self, id: i32) -> Result<Option<&'a str>, Fault> {
        self.take(id, |data| if let Data::Text(text) = data { Some(text.trim_end_matches(' ')) } else { None })
    }

    pub(super) fn bytes(&mut self, id: i32) -> Result<Option<&'a [u8]>, Fault> {
        self.take(id, |data| if let Data::Bytes(bytes) = data { Some(&bytes[..]) } else { None })
    }

    /// An option whose values are 0 for no and 1 for yes. Any other gets this reason.
    pub(super) fn flag(&mut self, id: i32, reason: i32) -> Result<bool, Fault> {
        match self.integer(id)? {
            None | Some(0) => Ok(false),
            Some(1) => Ok(true),
            Some(_) => Err(Fault::of(id, reason, "takes 0 or 1")),
        }
    }
}
