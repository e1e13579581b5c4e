//! Messages, objects, requests and records, with the attribute and reason-code tables.
