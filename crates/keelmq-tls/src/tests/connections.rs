use keelmq_model::distinguished::Name;
use rcgen::{CertificateRevocationListParams, KeyIdMethod, date_time_ymd};

use super::*;

const MQ: Expected<'_> = Expected::Host("mq");

#[tokio::test]
async fn each_end_learns_who_the_other_is() {
    let site = Site::new();
    let member = site.member("a").unwrap();
    let (client, server) = connect(&site.client("app"), &member, MQ).await.unwrap();
    let [client, server] = [&server, &client].map(|end| end.peer().unwrap());
    assert_eq!([&client.subject, &client.queue_manager, &server.queue_manager], ["CN=app", "", "QM1"]);
    assert!(client.issuer.starts_with("CN=KeelMQ CA") && member.is_member(server) && !member.is_member(client));
    let stranger = Tls::for_client(Files { ca: site.files("a").ca, ..Files::default() }).unwrap();
    assert_eq!(connect(&stranger, &member, MQ).await.unwrap().1.peer(), None);
}

#[tokio::test]
async fn a_common_name_cannot_pass_for_other_attributes() {
    let site = Site::new();
    let member = site.member("a").unwrap();
    for name in ["x,CN=qmgr:QM1", "x+CN=qmgr:QM1", "x\\,O=Bank", "x\",O=\"Bank", "x\nO=Bank", "qmgr:QM1\0", " qmgr:QM1"]
    {
        site.forge("app", name, |_| {});
        let peer = connect(&site.client("app"), &member, MQ).await.unwrap().1.peer().unwrap().clone();
        assert_eq!(Name::parse(&peer.subject).unwrap().attributes().collect::<Vec<_>>(), [("CN", name)]);
        assert!(peer.queue_manager.is_empty() && !peer.subject.contains(char::is_control), "{peer:?}");
    }
}

#[tokio::test]
async fn a_client_needs_the_host_and_a_member_the_queue_manager() {
    let (site, other) = (Site::new(), Site::new());
    let (member, client) = (site.member("a").unwrap(), site.client("app"));
    assert_fails(connect(&client, &member, Expected::Host("other")).await, "is for mq, and not for other");
    assert_fails(connect(&other.client("app"), &member, MQ).await, "its certificate is not from a trusted CA");
    let foreigner = Tls::for_client(Files { ca: site.files("a").ca, crl: None, ..other.files("app") }).unwrap();
    assert_fails(connect(&foreigner, &member, MQ).await, "it does not trust the CA of our certificate");

    connect(&member, &member, Expected::Member).await.unwrap();
    assert_fails(connect(&member, &other.member("a").unwrap(), Expected::Member).await, "not from a trusted CA");
    site.issue("far", &Holder::member("QM2", &["mq".into()]).unwrap());
    assert_fails(connect(&member, &site.client("far"), Expected::Member).await, "not for this queue manager");
    assert_fails(connect(&member, &client, Expected::Member).await, "is not for server authentication");
}

#[tokio::test]
async fn a_revocation_cuts_open_connections_either_way_and_stops_new_ones() {
    let site = Site::new();
    site.issue("b", &Holder::member("QM1", &["mq".into()]).unwrap());
    let (a, b, client) = (site.member("a").unwrap(), site.member("b").unwrap(), site.client("app"));
    let (_client, mut served) = connect(&client, &a, MQ).await.unwrap();
    let (mut dialed, _b) = connect(&a, &b, Expected::Member).await.unwrap();
    site.revoke("app");
    reload(&a);
    assert_fails(served.read_u8().await, "CN=app is revoked");
    assert_fails(connect(&client, &a, MQ).await, "our certificate is revoked");
    dialed.write_u8(0).await.unwrap();

    // A newer list counts even if it is appended.
    let old = site.read("a/ca.crl");
    site.revoke("b");
    site.write("a/ca.crl", old + &site.read("ca/ca.crl"));
    reload(&a);
    assert_fails(dialed.write_u8(0).await, "CN=qmgr:QM1 is revoked");
}

#[tokio::test]
async fn a_list_that_is_out_of_date_still_counts_and_stops_nobody_else() {
    let site = Site::new();
    let revoked = site.issue("gone", &Holder::user("gone").unwrap());
    let entry = rcgen::RevokedCertParams {
        serial_number: hex::decode(revoked.serial).unwrap().into(),
        revocation_time: date_time_ymd(2001, 1, 1),
        reason_code: None,
        invalidity_date: None,
    };
    let list = CertificateRevocationListParams {
        this_update: date_time_ymd(2001, 1, 1),
        next_update: date_time_ymd(2002, 1, 1),
        crl_number: 9.into(),
        issuing_distribution_point: None,
        revoked_certs: vec![entry],
        key_identifier_method: KeyIdMethod::Sha256,
    };
    site.write("a/ca.crl", list.signed_by(&site.issuer()).unwrap().pem().unwrap());
    let member = site.member("a").unwrap();
    assert!(member.warnings()[0].contains("ca.crl\" expired at 2002"), "{:?}", member.warnings());
    connect(&site.client("app"), &member, MQ).await.unwrap();
    assert_fails(connect(&site.client("gone"), &member, MQ).await, "revoked");

    let impostor = Issuer::from_ca_cert_pem(&site.read("ca/ca.crt"), KeyPair::generate().unwrap()).unwrap();
    site.write("a/ca.crl", list.signed_by(&impostor).unwrap().pem().unwrap());
    assert_fails(site.member("a"), "is not signed by the trusted CA");
}

#[tokio::test]
async fn half_a_rotation_keeps_the_old_pair_but_holds_up_no_revocation() {
    let site = Site::new();
    site.issue("new", &Holder::member("QM1", &["new".into()]).unwrap());
    let (member, client) = (site.member("a").unwrap(), site.client("new"));
    site.write("a/tls.crt", site.read("new/tls.crt"));
    site.revoke("app");
    reload(&member);
    assert!(member.warnings()[0].contains("stays in use"), "{:?}", member.warnings());
    connect(&client, &member, MQ).await.unwrap();
    assert_fails(connect(&site.client("app"), &member, MQ).await, "revoked");

    site.write("a/tls.key", site.read("new/tls.key"));
    reload(&member);
    assert!(member.warnings().is_empty());
    connect(&client, &member, Expected::Host("new")).await.unwrap();
}

#[tokio::test]
async fn a_wrong_ca_is_not_taken_and_a_swapped_link_is_followed() {
    let (site, other) = (Site::new(), Site::new());
    let link = |target: PathBuf| {
        std::os::unix::fs::symlink(target, site.path("next")).unwrap();
        fs::rename(site.path("next"), site.path("current")).unwrap();
    };
    link(site.path("a"));
    let member = site.member("current").unwrap();
    site.write("a/ca.crt", other.read("a/ca.crt"));
    reload(&member);
    assert!(member.warnings()[0].contains("is not from a trusted CA"), "{:?}", member.warnings());
    let (_client, mut served) = connect(&site.client("app"), &member, MQ).await.unwrap();

    link(other.path("a"));
    reload(&member);
    connect(&other.client("app"), &member, MQ).await.unwrap();
    assert_fails(served.read_u8().await, "is not from a trusted CA");
}

#[tokio::test]
async fn writes_of_any_size_arrive_whole() {
    let site = Site::new();
    let (mut client, mut server) = connect(&site.client("app"), &site.member("a").unwrap(), MQ).await.unwrap();
    let sizes = [1, 2047, 2048, 5, 16_384, 16_385, 3, 1_500_000, 1];
    let sent: Vec<_> = sizes.map(|size| (0..size).map(|index| (index % 251) as u8).collect::<Vec<_>>()).into();
    let send = async {
        for bytes in &sent {
            client.write_all(bytes).await.unwrap();
            client.flush().await.unwrap();
            tokio::task::yield_now().await;
        }
        drop(client);
    };
    let mut received = Vec::new();
    tokio::join!(send, server.read_to_end(&mut received)).1.unwrap();
    assert!(received == sent.concat());
}

#[test]
fn keys_and_the_key_exchange_are_of_the_quick_kinds() {
    let site = Site::new();
    for file in ["ca/ca.key", "a/tls.key"] {
        assert_eq!(KeyPair::from_pem(&site.read(file)).unwrap().algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
    }
    let groups: Vec<_> = crate::trust::PROVIDER.kx_groups.iter().map(|group| group.name()).collect();
    assert_eq!(groups, [rustls::NamedGroup::X25519, rustls::NamedGroup::secp256r1]);
}
