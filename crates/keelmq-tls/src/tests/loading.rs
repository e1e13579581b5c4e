use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use keelmq_model::distinguished::Name;
use rcgen::{ExtendedKeyUsagePurpose, date_time_ymd};

use super::*;

#[test]
fn each_mistake_names_its_file_and_its_cure() {
    let other = Site::new();
    let encrypted = "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n".to_owned();
    let whole = other.read("a/ca.crt");
    for (file, contents, cause) in [
        ("tls.key", other.read("a/tls.key"), "tls.key\" is not the key of"),
        ("tls.key", encrypted, "openssl pkey"),
        ("tls.key", other.read("a/tls.crt"), "tls.key\" holds no whole private key"),
        ("tls.crt", other.read("a/tls.key"), "tls.crt\" has no line -----BEGIN CERTIFICATE"),
        ("ca.crt", String::new(), "ca.crt\" has no line"),
        ("ca.crt", format!("{whole}{}", &whole[..200]), "ca.crt\" has a section CERTIFICATE that is damaged"),
        ("ca.crt", whole.clone(), "tls.crt\" is not from a trusted CA"),
        ("ca.crl", whole.clone(), "ca.crl\" has no line -----BEGIN X509 CRL"),
    ] {
        let site = Site::new();
        site.write(&format!("a/{file}"), contents);
        assert_fails(site.member("a"), cause);
    }
    assert_fails(Tls::for_client(Files { ca: Some("key.kdb".into()), ..Files::default() }), "runmqakm");
    assert_fails(Tls::for_client(Files { key: None, ..other.files("app") }), "--tls-key");
    assert_fails(other.member("app"), "whose subject must have CN=qmgr:QM1");
}

#[test]
fn a_member_refuses_a_certificate_that_the_others_would() {
    type Change = fn(&mut CertificateParams);
    let changes: [(Change, &str); 4] = [
        (|it| it.not_after = date_time_ymd(2001, 1, 1), "expired at 2001-01-01"),
        (|it| it.not_before = date_time_ymd(2901, 1, 1), "is not valid until 2901"),
        (|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth], "both serverAuth and clientAuth"),
        (|it| it.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained), "is that of a CA"),
    ];
    for (change, cause) in changes {
        let site = Site::new();
        site.forge("a", "qmgr:QM1", change);
        assert_fails(site.member("a"), cause);
    }
    let site = Site::new();
    site.revoke("a");
    assert_fails(site.member("a"), "is revoked");
}

#[test]
fn files_work_as_people_save_them() {
    let site = Site::new();
    let all = ["tls.crt", "tls.key", "ca.crt"].map(|name| site.read(&format!("a/{name}"))).join("Bag Attributes\n");
    site.write("all.pem", format!("\u{feff}{}", all.replace('\n', "\r\n")));
    site.write("list.der", &files::revocation_lists(&site.path("a/ca.crl")).unwrap()[0]);
    let both = Some(site.path("all.pem"));
    let files = Files { certificate: both.clone(), key: both, crl: Some(site.path("list.der")), ..site.files("a") };
    Tls::for_member(files, "QM1", Template::default()).unwrap();
}

#[test]
fn no_section_is_passed_over_however_files_were_joined() {
    let site = Site::new();
    let (first, second) = (site.read("a/tls.crt"), site.read("a/ca.crt"));
    let wide = format!("\u{feff}{first}{second}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (contents, count) in [
        (format!("{}{second}", first.trim_end()).into_bytes(), 2),
        (format!("{first}\u{feff}{second}").into_bytes(), 2),
        (format!("{first}  {}", second.replace('\n', "\n  ")).into_bytes(), 2),
        (wide, 2),
        (format!("{first}# {}", second.replace('\n', "\n# ")).into_bytes(), 1),
    ] {
        site.write("joined.pem", &contents);
        assert_eq!(files::certificates(&site.path("joined.pem")).unwrap().len(), count, "{}", contents.escape_ascii());
    }
}

#[test]
fn a_key_that_is_given_in_place_of_its_file_is_not_shown() {
    let site = Site::new();
    let key = site.read("app/tls.key");
    let error = Tls::for_client(Files { key: Some(key.clone().into()), ..site.files("app") }).unwrap_err().to_string();
    assert!(error.contains("put that in a file") && key.lines().all(|line| !error.contains(line)), "{error}");
}

#[test]
fn coming_expiry_and_an_exposed_key_are_reported() {
    let (site, day) = (Site::new(), Duration::from_secs(86_400));
    let member = site.member("a").unwrap();
    assert_eq!(member.expiries().iter().map(|it| it.what).collect::<Vec<_>>(), ["certificate", "CA", "CRL"]);
    assert!(member.warnings().is_empty());
    site.forge("a", "qmgr:QM1", |it| it.not_after = (SystemTime::now() + 29 * day).into());
    fs::set_permissions(site.path("a/tls.key"), fs::Permissions::from_mode(0o644)).unwrap();
    reload(&member);
    let warnings = member.warnings();
    assert!(warnings[0].contains("chmod") && warnings[1].contains("certificate of CN=qmgr:QM1"), "{warnings:?}");
    // One that lasts a day is not about to expire when it is new.
    site.authority.renew(&site.path("app/tls.crt"), &[], day).unwrap();
    let expiry = site.client("app").expiries().remove(0);
    assert_eq!([day / 2, day * 9 / 10].map(|later| expiry.is_near(SystemTime::now() + later)), [false, true]);
}

#[test]
fn a_template_needs_every_attribute_and_one_name() {
    for (template, subject, name) in [
        ("CN=qmgr:{qmgr}", "CN=qmgr:QM1,O=Bank", Some("QM1")),
        ("CN=qmgr:{qmgr}", "CN=app", None),
        ("CN=qmgr:{qmgr}", "CN=qmgr:", None),
        ("CN=qmgr:{qmgr}", r"CN=app\,CN=qmgr:QM1", None),
        ("ou={qmgr}, O=Bank", "CN=h,OU=qm.1,O=Bank", Some("qm.1")),
        ("OU={qmgr},O=Bank", "OU=QM1,O=Banks", None),
        ("OU={qmgr},O=Bank", "OU=QM1,OU=QM2,O=Bank", None),
        ("OU={qmgr},OU=MQ", "OU=MQ,OU=QM2", Some("QM2")),
        ("OU={qmgr},OU=MQ", "OU=MQ", None),
    ] {
        let found = template.parse::<Template>().unwrap().queue_manager_of(&Name::parse(subject).unwrap());
        assert_eq!(found.as_deref(), name, "{template} {subject}");
    }
    assert_eq!(Template::default().to_string().parse(), Ok(Template::default()));
    for template in ["CN=qmgr", "CN={qmgr},OU={qmgr}", "CN={qmgr}{qmgr}", "{qmgr}"] {
        assert_fails(template.parse::<Template>(), "is not a subject");
    }
}
