//! The recovery log: checksummed, recycled segment files.
