//! Replication of the recovery log between members.
