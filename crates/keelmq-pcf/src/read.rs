//! Reading PCF from anyone. Each refusal has the reason that a command server gives for that fault.

use keelmq_content::convert;
use keelmq_model::{Message, Refusal};

use crate::numbers::*;
use crate::{Coding, Data, Header, Parameter, Pcf, format, refusal};

/// Groups within groups.
pub const MOST_DEPTH: usize = 8;
/// The parameters and list items of one message.
pub const MOST_VALUES: usize = 1 << 20;

struct Reader {
    coding: Coding,
    values_left: usize,
}

/// What is left of one structure, and the reason to give if that is too little.
struct Fields<'a> {
    bytes: &'a [u8],
    coding: Coding,
    fault: i32,
}

impl Pcf {
    /// Reads a message in the byte order and character set that its descriptor names.
    pub fn read(message: &Message) -> Result<Self, Refusal> {
        let (header, count, mut rest) = Header::read_fields(message)?;
        let mut reader = Reader { coding: rest.coding, values_left: MOST_VALUES };
        let parameters = reader.parameters(&mut rest.bytes, count, 0)?;
        if !rest.bytes.is_empty() {
            return Err(refusal(MQRCCF_MSG_LENGTH_ERROR, format!("{} bytes follow the parameters", rest.bytes.len())));
        }
        Ok(Self { header, parameters })
    }
}

impl Header {
    /// Reads no further than the header.
    pub fn read(message: &Message) -> Result<Self, Refusal> {
        Self::read_fields(message).map(|(header, ..)| header)
    }

    fn read_fields(message: &Message) -> Result<(Self, usize, Fields<'_>), Refusal> {
        let descriptor = message.descriptor();
        if !format::is_pcf(&descriptor.format) {
            return Err(refusal(MQRCCF_MD_FORMAT_ERROR, format!("the format {:?} is not PCF", descriptor.format)));
        }
        let coding = Coding::new(descriptor.encoding, descriptor.character_set)?;
        let mut fields = Fields { bytes: &message.body, coding, fault: MQRCCF_MSG_LENGTH_ERROR };
        let mut numbers = [0; 9];
        numbers.iter_mut().try_for_each(|number| fields.integer().map(|read| *number = read))?;
        let [r#type, length, version, command, sequence, control, completion, reason, count] = numbers;
        for (is_valid, reason, field, value) in [
            (length == MQCFH_STRUC_LENGTH, MQRCCF_CFH_LENGTH_ERROR, "length", length),
            ((MQCFH_VERSION_1..=MQCFH_VERSION_3).contains(&version), MQRCCF_CFH_VERSION_ERROR, "version", version),
            ([MQCFC_LAST, MQCFC_NOT_LAST].contains(&control), MQRCCF_CFH_CONTROL_ERROR, "control", control),
            (count >= 0, MQRCCF_CFH_PARM_COUNT_ERROR, "parameter count", count),
        ] {
            if !is_valid {
                return Err(refusal(reason, format!("the {field} in a PCF header cannot be {value}")));
            }
        }
        let header = Self { r#type, version, command, sequence, is_last: control == MQCFC_LAST, completion, reason };
        Ok((header, count as usize, fields))
    }
}

impl Reader {
    fn parameters(&mut self, bytes: &mut &[u8], count: usize, depth: usize) -> Result<Vec<Parameter>, Refusal> {
        if depth > MOST_DEPTH {
            return Err(refusal(MQRCCF_CFGR_PARM_COUNT_ERROR, format!("groups nest more than {MOST_DEPTH} deep")));
        }
        self.spend(count)?;
        (0..count).map(|_| self.parameter(bytes, depth)).collect()
    }

    fn parameter(&mut self, bytes: &mut &[u8], depth: usize) -> Result<Parameter, Refusal> {
        let mut fields = Fields { bytes, coding: self.coding, fault: MQRCCF_MSG_LENGTH_ERROR };
        let (r#type, length) = (fields.integer()?, fields.integer()?);
        fields.fault = match r#type {
            MQCFT_INTEGER | MQCFT_INTEGER64 => MQRCCF_CFIN_LENGTH_ERROR,
            MQCFT_STRING => MQRCCF_CFST_LENGTH_ERROR,
            MQCFT_BYTE_STRING => MQRCCF_CFBS_LENGTH_ERROR,
            MQCFT_INTEGER_LIST | MQCFT_INTEGER64_LIST => MQRCCF_CFIL_LENGTH_ERROR,
            MQCFT_STRING_LIST => MQRCCF_CFSL_LENGTH_ERROR,
            MQCFT_GROUP => MQRCCF_CFGR_LENGTH_ERROR,
            MQCFT_INTEGER_FILTER => MQRCCF_CFIF_LENGTH_ERROR,
            MQCFT_STRING_FILTER => MQRCCF_CFSF_LENGTH_ERROR,
            MQCFT_BYTE_STRING_FILTER => MQRCCF_CFBF_LENGTH_ERROR,
            other => return Err(refusal(MQRCCF_STRUCTURE_TYPE_ERROR, format!("{other} is no type of PCF parameter"))),
        };
        // The length counts the two fields that have been read.
        let length =
            usize::try_from(length).ok().and_then(|length| length.checked_sub(8)).ok_or_else(|| fields.short())?;
        let own = fields.take(length)?;
        (*bytes, fields.bytes) = (fields.bytes, own);
        let id = fields.integer()?;
        let data = match r#type {
            MQCFT_GROUP => Data::Group(self.parameters(bytes, fields.count()?, depth + 1)?),
            _ => self.data(r#type, &mut fields)?,
        };
        Ok(Parameter { id, data })
    }

    fn data(&mut self, r#type: i32, fields: &mut Fields<'_>) -> Result<Data, Refusal> {
        Ok(match r#type {
            MQCFT_INTEGER => Data::Integer(fields.integer()?),
            MQCFT_INTEGER64 => Data::Integer64(fields.integer().and_then(|_reserved| fields.integer64())?),
            MQCFT_STRING => Data::Text(fields.text(MQRCCF_CFST_STRING_LENGTH_ERR)?),
            MQCFT_BYTE_STRING => Data::Bytes(fields.counted(MQRCCF_CFBS_STRING_LENGTH_ERR)?.into()),
            MQCFT_INTEGER_LIST => Data::Integers(self.list(fields, Fields::integer)?),
            MQCFT_INTEGER64_LIST => Data::Integers64(self.list(fields, Fields::integer64)?),
            MQCFT_STRING_LIST => {
                let (character_set, count, width) = (fields.integer()?, fields.count()?, fields.count()?);
                self.spend(count)?;
                fields.fault = MQRCCF_CFSL_TOTAL_LENGTH_ERROR;
                let text = |_| fields.take(width).and_then(|bytes| fields.decode(bytes, character_set));
                Data::Texts((0..count).map(text).collect::<Result<_, _>>()?)
            }
            MQCFT_INTEGER_FILTER => Data::IntegerFilter(fields.integer()?, fields.integer()?),
            MQCFT_STRING_FILTER => Data::TextFilter(fields.integer()?, fields.text(MQRCCF_CFSF_FILTER_VAL_LEN_ERR)?),
            _ => Data::BytesFilter(fields.integer()?, fields.counted(MQRCCF_CFBF_FILTER_VAL_LEN_ERR)?.into()),
        })
    }

    fn list<'a, T>(
        &mut self,
        fields: &mut Fields<'a>,
        item: fn(&mut Fields<'a>) -> Result<T, Refusal>,
    ) -> Result<Vec<T>, Refusal> {
        let count = fields.count()?;
        self.spend(count)?;
        fields.fault = MQRCCF_CFIL_COUNT_ERROR;
        (0..count).map(|_| item(fields)).collect()
    }

    fn spend(&mut self, values: usize) -> Result<(), Refusal> {
        let too_many = || refusal(MQRCCF_PARM_COUNT_TOO_BIG, format!("the message has over {MOST_VALUES} values"));
        self.values_left = self.values_left.checked_sub(values).ok_or_else(too_many)?;
        Ok(())
    }
}

impl<'a> Fields<'a> {
    fn short(&self) -> Refusal {
        refusal(self.fault, "the lengths in a PCF message do not add up")
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Refusal> {
        self.bytes.split_off(..length).ok_or_else(|| self.short())
    }

    fn number<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH], Refusal> {
        let (bytes, rest) = self.bytes.split_first_chunk().ok_or_else(|| self.short())?;
        self.bytes = rest;
        Ok(self.coding.arrange(*bytes))
    }

    fn integer(&mut self) -> Result<i32, Refusal> {
        self.number().map(i32::from_le_bytes)
    }

    fn integer64(&mut self) -> Result<i64, Refusal> {
        self.number().map(i64::from_le_bytes)
    }

    fn count(&mut self) -> Result<usize, Refusal> {
        self.integer()?.try_into().map_err(|_| self.short())
    }

    /// A length, and then so many bytes.
    fn counted(&mut self, fault: i32) -> Result<&'a [u8], Refusal> {
        let length = self.integer()?;
        self.fault = fault;
        self.take(length.try_into().map_err(|_| self.short())?)
    }

    fn text(&mut self, fault: i32) -> Result<String, Refusal> {
        let (character_set, bytes) = (self.integer()?, self.counted(fault)?);
        self.decode(bytes, character_set)
    }

    fn decode(&self, bytes: &[u8], character_set: i32) -> Result<String, Refusal> {
        let character_set = if character_set > 0 { character_set as u32 } else { self.coding.character_set };
        let decode = |bytes| convert::decode(bytes, character_set, self.coding.encoding);
        // A null ends the text, and C programs leave whatever they like behind it.
        let text = decode(bytes).or_else(|| decode(bytes.split(|byte| *byte == 0).next()?)).ok_or_else(|| {
            refusal(MQRCCF_CCSID_ERROR, format!("text in a PCF message cannot be read as CCSID {character_set}"))
        })?;
        Ok(text.split('\0').next().unwrap_or_default().into())
    }
}
