//! Certificates from a company's CA, which has an intermediate and a layout of its own.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};

use super::*;

fn named(common_name: &str, unit: &str, hosts: &[String]) -> CertificateParams {
    let mut parameters = CertificateParams::new(hosts).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationName, "Bank, Inc.");
    parameters.distinguished_name.push(DnType::OrganizationalUnitName, unit);
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

#[tokio::test]
async fn a_template_tells_its_members_from_its_users() {
    let mut fixture = Fixture::new(3);
    let directory = fixture.directory.path().to_owned();
    let authority = |name| {
        let mut parameters = named(name, "Security Office", &[]);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters
    };
    let key = |algorithm| KeyPair::generate_for(algorithm).unwrap();
    let root = CertifiedIssuer::self_signed(authority("Root"), key(&rcgen::PKCS_ECDSA_P384_SHA384)).unwrap();
    let issuer = CertifiedIssuer::signed_by(authority("Issuing"), key(&rcgen::PKCS_ED25519), &root).unwrap();
    fs::write(directory.join("root.pem"), root.pem()).unwrap();
    let issue = |name: &str, unit: &str, hosts: &[String]| {
        let (key, path) = (key(&rcgen::PKCS_ECDSA_P384_SHA384), directory.join(format!("{name}.pem")));
        let leaf = named(name, unit, hosts).signed_by(&key, &issuer).unwrap();
        fs::write(&path, [key.serialize_pem(), leaf.pem(), issuer.pem()].concat()).unwrap();
        Files { certificate: Some(path.clone()), key: Some(path), ca: Some(directory.join("root.pem")), crl: None }
    };
    for member in &mut fixture.members {
        let host = keelmq_model::split_address(&member.address).unwrap().0.to_owned();
        member.tls = Some(issue(&member.name, "MQ QM1", &[host]));
    }
    run(fixture.command(0), "").await.fails(1, "describe this one with --qmgr-subject");

    fixture.flags.push(r"--qmgr-subject=OU=MQ {qmgr},O=Bank\, Inc.".into());
    (0..3).for_each(|member| fixture.start(member).unwrap());
    let admin = dialer(issue("admin", "Operations", &[]));
    until("an active member", async || admin.ask_status(&fixture.addresses()).await.is_ok()).await;
    let session = through(&fixture, admin).connect().await.unwrap();
    define_queues(&session).await;
    session.send("IN", "hello").await.unwrap();
    assert_drains(&session, "IN", ["hello"]).await;
}
