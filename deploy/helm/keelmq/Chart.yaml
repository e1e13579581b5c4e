apiVersion: v2
name: keelmq
description: One high-availability queue manager of three or five members, with TLS and sign-in
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep before a member stops.
kubeVersion: ">=1.30.0-0"
keywords: [messaging, queue, raft]
