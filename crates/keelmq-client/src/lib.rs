//! The async and blocking KeelMQ client.
