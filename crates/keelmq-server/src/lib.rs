//! One member of a queue manager.
