# Prometheus alert rules for every queue manager that is scraped.
#
# A member that is cut off still reports its queues as they last were, so rules about queues take only the active
# member's word. They then drop its labels, so that an alert is the same one after a failover.
groups:
  - name: keelmq-members
    rules:
      - alert: KeelMQNoActiveMember
        expr: max by (namespace, qmgr) (keelmq_quorum) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Queue manager {{ $labels.qmgr }} has no active member, so nothing can be put or got.
          action: Run `keelmq status`, which says what it is waiting for, and start or reconnect the missing members.
      - alert: KeelMQScrapeFailing
        expr: max by (namespace, job, instance, qmgr, member) (max_over_time(keelmq_build_info[1d])) and on (job, instance) up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Member {{ $labels.member }} of {{ $labels.qmgr }} cannot be scraped.
          action: Read the target's error in Prometheus. Start the member if it is down; for 401 or 403, check the scraper's certificate and authority.
      - alert: KeelMQMemberOutOfSync
        expr: max by (namespace, qmgr, peer) (keelmq_peer_in_sync and on (job, instance) keelmq_active == 1) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Member {{ $labels.peer }} of {{ $labels.qmgr }} is down or behind, and could not take over.
          action: Run `keelmq status` and read that member's log. Stop no other member until it is in sync. If its machine is lost, use `keelmq member replace`.
      - alert: KeelMQFrequentElections
        expr: max by (namespace, qmgr) (delta(keelmq_elections_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Queue manager {{ $labels.qmgr }} has had more than five elections in 15 minutes.
          action: Unless members are being restarted, look for packet loss between them, a slow disk or a throttled processor. Their logs say why each stopped being active.
      - alert: KeelMQSlowDisk
        expr: >-
          histogram_quantile(0.99, sum by (namespace, qmgr, member, le) (rate(keelmq_log_fsync_seconds_bucket[5m]))) > 0.1
          or max by (namespace, qmgr, member) (keelmq_log_unsynced_seconds) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of member {{ $labels.member }} of {{ $labels.qmgr }} is slow to sync, which delays commits.
          action: Look for other users of the disk, or a limit on its operations. If this member is active, run `keelmq switchover`.
      - alert: KeelMQDiskFilling
        expr: >-
          min by (namespace, qmgr, member) (keelmq_disk_free_bytes) < 2^30
          or min by (namespace, qmgr, member) (predict_linear(keelmq_disk_free_bytes[1h], 4 * 3600)) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk of member {{ $labels.member }} of {{ $labels.qmgr }} is nearly full, or will be within four hours.
          action: Find the largest queues with `DISPLAY QSTATUS(*) WHERE(CURFSIZE GT 100)`, and drain them or enlarge the disk.
      - alert: KeelMQDiskFull
        expr: max by (namespace, qmgr) (keelmq_disk_full and on (job, instance) keelmq_active == 1) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Queue manager {{ $labels.qmgr }} refuses puts, because a member's disk is full.
          action: Run `keelmq status` to see whose. Gets still work, so drain or clear queues, or enlarge the disk. Delete nothing in a data directory.
      - alert: KeelMQCertificateExpiring
        expr: min by (namespace, qmgr, member, what) (keelmq_tls_expiry_timestamp_seconds{what!="CRL"}) - time() < 14 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.what }} of member {{ $labels.member }} of {{ $labels.qmgr }} expires within 14 days.
          action: Renew it, with `keelmq certificate renew` or at its issuer. The member reads the new files without a restart.
      - alert: KeelMQRevocationListExpiring
        expr: min by (namespace, qmgr, member) (keelmq_tls_expiry_timestamp_seconds{what="CRL"}) - time() < 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A revocation list of member {{ $labels.member }} of {{ $labels.qmgr }} runs out within a day.
          action: Replace the file that --tls-crl names with the CA's latest list.
      - alert: KeelMQServiceHeld
        expr: max by (namespace, qmgr) ((keelmq_quiescing + keelmq_delivery_held) and on (job, instance) keelmq_active == 1) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Queue manager {{ $labels.qmgr }} has been quiescing, or holding delivery, for 30 minutes.
          action: If the maintenance or the restore is over, run `keelmq resume` or `keelmq delivery release`.

  - name: keelmq-messages
    rules:
      - alert: KeelMQQueueNearlyFull
        expr: >-
          max by (namespace, qmgr, queue) (
            (keelmq_queue_depth / (keelmq_queue_max_depth > 0) > 0.8 or keelmq_queue_bytes / keelmq_queue_max_bytes > 0.8)
            and on (job, instance) keelmq_active == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Queue {{ $labels.queue }} of {{ $labels.qmgr }} is over 80% full.
          action: Start more consumers, or raise MAXDEPTH or MAXFSIZE. A full queue refuses puts with 2053.
      - alert: KeelMQOldMessages
        expr: >-
          max by (namespace, qmgr, queue) (
            keelmq_queue_oldest_age_seconds{queue!~"SYSTEM\\..*"} > 900 and keelmq_queue_consumers > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} of {{ $labels.qmgr }} has consumers, and a message that is over 15 minutes old.
          action: See with `keelmq top` whether they are slow or stuck. `keelmq browse` shows a message that no selector takes.
      - alert: KeelMQNoConsumers
        expr: >-
          max by (namespace, qmgr, queue) (
            keelmq_queue_oldest_age_seconds{queue!~"SYSTEM\\..*"} > 900 and keelmq_queue_consumers == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} of {{ $labels.qmgr }} has had messages for over 15 minutes, and has no consumer.
          action: Start its application, its trigger monitor or its channel. If it is meant to keep messages, leave it out of this rule.
      - alert: KeelMQPutsRefused
        expr: sum by (namespace, qmgr, queue) (rate(keelmq_queue_put_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} of {{ $labels.qmgr }} keeps refusing puts.
          action: Find the application with `DISPLAY CONN(*) APPLTAG WHERE(PUTFAILS GT 0)`. Check the queue's PUT, MAXDEPTH and MAXMSGL, and `keelmq audit` for missing authority.
      - alert: KeelMQRepeatedBackouts
        expr: sum by (namespace, qmgr, queue) (rate(keelmq_queue_backouts_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Gets from queue {{ $labels.queue }} of {{ $labels.qmgr }} keep being backed out.
          action: A consumer is probably failing on one message. Read its log, and set BOTHRESH and BOQNAME so that such messages are set aside.
      - alert: KeelMQDeadLetters
        expr: max by (namespace, qmgr) (keelmq_dead_letters and on (job, instance) keelmq_active == 1) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queue manager {{ $labels.qmgr }} has dead letters.
          action: See their reasons with `keelmq dead-letters`, mend the cause, and send them back.
      - alert: KeelMQLongUnitOfWork
        expr: >-
          max by (namespace, qmgr, conn, application) (
            (keelmq_oldest_unit_age_seconds > 600) * on (job, instance) group_left (conn, application) keelmq_oldest_unit_owner)
        labels: {severity: warning}
        annotations:
          summary: Application {{ $labels.application }} has had a unit of work open on {{ $labels.qmgr }} for over ten minutes.
          action: Look at `DISPLAY CONN({{ $labels.conn }}) TYPE(ALL) ALL`. If it is stuck, `STOP CONN({{ $labels.conn }})` backs the unit out.
      - alert: KeelMQChannelNotMoving
        expr: >-
          max by (namespace, qmgr, channel) (
            keelmq_channel_status{status=~"RETRYING|PAUSED"}
            or (keelmq_channel_status{status="STOPPED"} and ignoring (status) keelmq_channel_waiting_messages > 0))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Channel {{ $labels.channel }} of {{ $labels.qmgr }} is retrying, paused, or stopped with messages waiting.
          action: PROBLEM in `DISPLAY CHSTATUS('{{ $labels.channel }}')` says why. Mend that, and use START CHANNEL if it is stopped.
