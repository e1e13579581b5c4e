use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn no_key_is_ever_replaced() {
    let site = Site::new();
    let keys = || ["ca/ca.key", "app/tls.key"].map(|name| site.read(name));
    let before = keys();
    assert_fails(Authority::create(&site.path("ca")), "ca.key\" cannot be written");
    assert_fails(site.authority.issue(&Holder::user("x").unwrap(), USUAL_LIFE, &site.path("app")), "exists already");
    site.authority.renew(&site.path("app/tls.crt"), &[], USUAL_LIFE).unwrap();
    site.write("both.pem", site.read("app/tls.crt") + &site.read("app/tls.key"));
    assert_fails(site.authority.renew(&site.path("both.pem"), &[], USUAL_LIFE), "holds a key too");
    assert_eq!(keys(), before);
}

#[test]
fn a_renewal_keeps_the_holder_and_the_mode_and_is_revoked_with_the_original() {
    let site = Site::new();
    let path = site.path("a/tls.crt");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    let old = Certificate::read(&path).unwrap().remove(0);
    let new = site.authority.renew(&path, &["[::1]".into(), "MQ".into()], USUAL_LIFE * 100).unwrap();
    assert_eq!((&new.subject, &new.hosts), (&old.subject, &vec!["mq".to_owned(), "::1".to_owned()]));
    assert_eq!(new.until, Certificate::read(&site.path("ca/ca.crt")).unwrap()[0].until);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    site.member("a").unwrap();

    assert_eq!(site.authority.revoke(|it| *it == old).unwrap().len(), 2);
    site.revoke("app");
    assert!(site.authority.issued().unwrap().iter().all(|(_, is_revoked)| *is_revoked));
    assert_fails(site.authority.renew(&path, &[], USUAL_LIFE), "is revoked");
    fs::remove_file(site.path("ca/ca.crl")).unwrap();
    assert_fails(site.authority.revoke(|_| false), "is missing");
}

#[test]
fn a_user_cannot_be_given_what_only_a_member_has() {
    let site = Site::new();
    assert_fails(Holder::user("qmgr:QM1"), "bad user");
    assert_fails(site.authority.renew(&site.path("app/tls.crt"), &["mq".into()], USUAL_LIFE), "only a member's");
    for host in ["", "0.0.0.0", "a b", "mq:1414"] {
        assert_fails(Holder::member("QM1", &[host.into()]), "is not a host name");
    }
}

#[test]
fn only_what_the_ca_or_its_forerunner_issued_and_has_not_revoked_is_renewed() {
    let (site, new) = (Site::new(), Site::new());
    let renew = |name: &str| new.authority.renew_from(&site.authority, &site.path(name), &[], USUAL_LIFE);
    let stranger = Site::new();
    site.write("posing.crt", stranger.read("a/tls.crt"));
    assert_fails(renew("posing.crt"), "was not issued by this CA");
    assert_fails(new.authority.renew(&site.path("a/tls.crt"), &[], USUAL_LIFE), "--from");
    site.revoke("app");
    assert_fails(renew("app/tls.crt"), "is revoked");
    // The second time it is the new CA's own.
    assert_eq!(renew("a/tls.crt").unwrap().issuer, renew("a/tls.crt").unwrap().issuer);
}
