//! The MQSC parser and formatter.
