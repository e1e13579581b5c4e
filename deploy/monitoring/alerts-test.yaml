# For `promtool test rules`. Each case lists all the alerts that fire, so the healthy series in it must raise none.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: members
    interval: 1m
    input_series:
      - {series: 'keelmq_quorum{qmgr="LOST", member="a"}', values: 0x20}
      - {series: 'keelmq_quorum{qmgr="Q", member="a"}', values: 1x20}
      - {series: 'keelmq_quorum{qmgr="Q", member="b"}', values: 0x20}
      - {series: 'keelmq_active{instance="a"}', values: 1x20}
      - {series: 'keelmq_active{instance="b"}', values: 0x20}
      - {series: 'keelmq_peer_in_sync{instance="a", qmgr="Q", peer="b"}', values: 0x20}
      - {series: 'keelmq_peer_in_sync{instance="a", qmgr="Q", peer="c"}', values: 1x20}
      - {series: 'keelmq_peer_in_sync{instance="b", qmgr="Q", peer="a"}', values: 0x20}
      - {series: 'keelmq_build_info{instance="c", qmgr="Q", member="c"}', values: 1 stale}
      - {series: 'up{instance="c"}', values: 1 0x20}
      - {series: 'up{instance="another program"}', values: 0x20}
      - {series: 'keelmq_elections_total{qmgr="Q", member="a"}', values: 1+1x20}
      - {series: 'keelmq_elections_total{qmgr="CALM", member="a"}', values: 70x10 71x10}
    promql_expr_test:
      - expr: &firing ALERTS{alertstate="firing"} * 1
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="KeelMQNoActiveMember", alertstate="firing", severity="critical", qmgr="LOST"}'}
          - {value: 1, labels: '{alertname="KeelMQMemberOutOfSync", alertstate="firing", severity="warning", qmgr="Q", peer="b"}'}
          - {value: 1, labels: '{alertname="KeelMQFrequentElections", alertstate="firing", severity="warning", qmgr="Q"}'}
          - {value: 1, labels: '{alertname="KeelMQScrapeFailing", alertstate="firing", severity="critical", qmgr="Q", member="c", instance="c"}'}

  - name: disks and certificates
    interval: 1m
    input_series:
      - {series: 'keelmq_active{instance="a", qmgr="Q"}', values: 1x40}
      - {series: 'keelmq_disk_full{instance="a", qmgr="Q"}', values: 1x40}
      - {series: 'keelmq_quiescing{instance="a", qmgr="Q"}', values: 0x40}
      - {series: 'keelmq_delivery_held{instance="a", qmgr="Q"}', values: 1x40}
      - {series: 'keelmq_disk_free_bytes{member="low"}', values: 500000000x40}
      - {series: 'keelmq_disk_free_bytes{member="falling"}', values: 100000000000-1000000000x40}
      - {series: 'keelmq_disk_free_bytes{member="well"}', values: 100000000000x40}
      - {series: 'keelmq_log_fsync_seconds_bucket{member="slow", le="0.1"}', values: 0+90x40}
      - {series: 'keelmq_log_fsync_seconds_bucket{member="slow", le="1.0"}', values: 0+100x40}
      - {series: 'keelmq_log_fsync_seconds_bucket{member="slow", le="+Inf"}', values: 0+100x40}
      - {series: 'keelmq_log_fsync_seconds_bucket{member="well", le="0.1"}', values: 0+100x40}
      - {series: 'keelmq_log_fsync_seconds_bucket{member="well", le="+Inf"}', values: 0+100x40}
      - {series: 'keelmq_log_unsynced_seconds{member="hung"}', values: 2+60x40}
      - {series: 'keelmq_tls_expiry_timestamp_seconds{member="a", what="certificate"}', values: 600000x40}
      - {series: 'keelmq_tls_expiry_timestamp_seconds{member="a", what="CA"}', values: 9000000x40}
      - {series: 'keelmq_tls_expiry_timestamp_seconds{member="a", what="CRL"}', values: 600000x40}
      - {series: 'keelmq_tls_expiry_timestamp_seconds{member="b", what="CRL"}', values: 9000x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: '{alertname="KeelMQDiskFull", alertstate="firing", severity="critical", qmgr="Q"}'}
          - {value: 1, labels: '{alertname="KeelMQServiceHeld", alertstate="firing", severity="warning", qmgr="Q"}'}
          - {value: 1, labels: '{alertname="KeelMQDiskFilling", alertstate="firing", severity="warning", member="low"}'}
          - {value: 1, labels: '{alertname="KeelMQDiskFilling", alertstate="firing", severity="warning", member="falling"}'}
          - {value: 1, labels: '{alertname="KeelMQSlowDisk", alertstate="firing", severity="warning", member="slow"}'}
          - {value: 1, labels: '{alertname="KeelMQSlowDisk", alertstate="firing", severity="warning", member="hung"}'}
          - {value: 1, labels: '{alertname="KeelMQCertificateExpiring", alertstate="firing", severity="warning", member="a", what="certificate"}'}
          - {value: 1, labels: '{alertname="KeelMQRevocationListExpiring", alertstate="firing", severity="warning", member="b"}'}

  - name: queues, with a failover a minute ago and a member that is cut off
    interval: 1m
    input_series:
      - {series: 'keelmq_active{instance="a"}', values: 1x18 0 0}
      - {series: 'keelmq_active{instance="b"}', values: 0x18 1 1}
      - {series: 'keelmq_active{instance="c"}', values: 0x20}
      - {series: 'keelmq_dead_letters{instance="a"}', values: 3x20}
      - {series: 'keelmq_dead_letters{instance="b"}', values: 3x20}
      - {series: 'keelmq_queue_depth{instance="a", queue="DEEP"}', values: 90x20}
      - {series: 'keelmq_queue_depth{instance="b", queue="DEEP"}', values: 90x20}
      - {series: 'keelmq_queue_depth{instance="c", queue="DRAINED"}', values: 90x20}
      - {series: 'keelmq_queue_max_depth{instance="a", queue="DEEP"}', values: 100x20}
      - {series: 'keelmq_queue_max_depth{instance="b", queue="DEEP"}', values: 100x20}
      - {series: 'keelmq_queue_max_depth{instance="c", queue="DRAINED"}', values: 100x20}
      - {series: 'keelmq_queue_oldest_age_seconds{instance="c", queue="DRAINED"}', values: 1000+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="KeelMQDeadLetters", alertstate="firing", severity="warning"}'}
          - {value: 1, labels: '{alertname="KeelMQQueueNearlyFull", alertstate="firing", severity="critical", queue="DEEP"}'}

  - name: consumers, producers and channels
    interval: 1m
    input_series:
      - {series: 'keelmq_active', values: 1x20}
      - {series: 'keelmq_queue_bytes{queue="LARGE"}', values: 90x20}
      - {series: 'keelmq_queue_max_bytes{queue="LARGE"}', values: 100x20}
      - {series: 'keelmq_queue_oldest_age_seconds{queue="SLOW"}', values: 1000x20}
      - {series: 'keelmq_queue_consumers{queue="SLOW"}', values: 2x20}
      - {series: 'keelmq_queue_oldest_age_seconds{queue="UNREAD"}', values: 1000x20}
      - {series: 'keelmq_queue_consumers{queue="UNREAD"}', values: 0x20}
      - {series: 'keelmq_queue_oldest_age_seconds{queue="SYSTEM.AUDIT.QUEUE"}', values: 1000x20}
      - {series: 'keelmq_queue_consumers{queue="SYSTEM.AUDIT.QUEUE"}', values: 0x20}
      - {series: 'keelmq_queue_put_failures_total{queue="CLOSED"}', values: 0+1x20}
      - {series: 'keelmq_queue_put_failures_total{queue="ONCE"}', values: 0x16 1x3}
      - {series: 'keelmq_queue_backouts_total{queue="POISONED"}', values: 0+600x20}
      - {series: 'keelmq_queue_backouts_total{queue="SLOW"}', values: 0+1x20}
      - {series: 'keelmq_channel_status{channel="DOWN", status="RETRYING"}', values: 1x20}
      - {series: 'keelmq_channel_status{channel="NEEDED", status="STOPPED"}', values: 1x20}
      - {series: 'keelmq_channel_waiting_messages{channel="NEEDED"}', values: 5x20}
      - {series: 'keelmq_channel_status{channel="RETIRED", status="STOPPED"}', values: 1x20}
      - {series: 'keelmq_channel_waiting_messages{channel="RETIRED"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="KeelMQQueueNearlyFull", alertstate="firing", severity="critical", queue="LARGE"}'}
          - {value: 1, labels: '{alertname="KeelMQOldMessages", alertstate="firing", severity="warning", queue="SLOW"}'}
          - {value: 1, labels: '{alertname="KeelMQNoConsumers", alertstate="firing", severity="warning", queue="UNREAD"}'}
          - {value: 1, labels: '{alertname="KeelMQPutsRefused", alertstate="firing", severity="warning", queue="CLOSED"}'}
          - {value: 1, labels: '{alertname="KeelMQRepeatedBackouts", alertstate="firing", severity="warning", queue="POISONED"}'}
          - {value: 1, labels: '{alertname="KeelMQChannelNotMoving", alertstate="firing", severity="warning", channel="DOWN"}'}
          - {value: 1, labels: '{alertname="KeelMQChannelNotMoving", alertstate="firing", severity="warning", channel="NEEDED"}'}

  - name: a long unit of work is named, with the command that ends it
    interval: 1m
    input_series:
      - {series: 'keelmq_oldest_unit_age_seconds{qmgr="Q"}', values: 0+60x20}
      - {series: 'keelmq_oldest_unit_owner{qmgr="Q", conn="0A", application="billing"}', values: _ 1x19}
    alert_rule_test:
      - {alertname: KeelMQLongUnitOfWork, eval_time: 10m}
      - alertname: KeelMQLongUnitOfWork
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, qmgr: Q, conn: 0A, application: billing}
            exp_annotations:
              summary: Application billing has had a unit of work open on Q for over ten minutes.
              action: Look at `DISPLAY CONN(0A) TYPE(ALL) ALL`. If it is stuck, `STOP CONN(0A)` backs the unit out.
