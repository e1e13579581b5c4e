//! Certificates, and TLS at both ends of a connection.
