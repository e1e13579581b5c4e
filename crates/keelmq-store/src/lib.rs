//! Checkpoints and pages of committed state.
