use super::*;

fn reason(names: &[&str]) -> Option<u32> {
    let properties: Vec<_> = names.iter().map(|name| Property::new(*name, 1)).collect();
    check_properties(&properties).err().map(|refusal| refusal.reason)
}

#[test]
fn names_follow_the_rules() {
    assert_eq!(reason(&["a", "größe", "$_1", "app.a.b", "app.a.c", "app", "JMSType", "JMSXUserID"]), None);
    for name in [
        "1a",
        "a b",
        "a-b",
        ".a",
        "a.",
        "a..b",
        "a.1",
        "usr.Between",
        "mqps.a.b",
        "Root.MQMD.Priority",
        "JMSOther",
        "a<",
    ] {
        assert_eq!(reason(&[name]), Some(2442), "{name}");
    }
    assert_eq!(reason(&[&["a"; 33].join(".")]), Some(2442));
    assert_eq!(reason(&[""]), Some(2513));
    assert_eq!(reason(&[&"a".repeat(4096)]), Some(2513));
    assert_eq!(reason(&["x", "y", "usr.x"]), Some(2442));
    assert_eq!(reason(&["MQTopicString", "mqps.Top"]), Some(2442));
    assert_eq!(reason(&["app.a", "app.a$", "app.a.b"]), Some(2498));
    assert_eq!(reason(&["usr.a.b", "a"]), Some(2498));
}

#[test]
fn limits_and_ranges_are_enforced() {
    let many: Vec<_> = (0..=limits::PROPERTIES).map(|number| Property::new(format!("p{number}"), true)).collect();
    assert_eq!(check_properties(&many[1..]), Ok(()));
    assert_eq!(check_properties(&many).unwrap_err().reason, 2478);
    assert_eq!(check_properties(&[Property::new("a", vec![0; limits::PROPERTY_BYTES])]).unwrap_err().reason, 2478);
    assert_eq!(check_properties(&[Property::new("a", PropertyValue::Int8(128))]).unwrap_err().reason, 2472);
}

#[test]
fn any_name_of_a_property_finds_and_replaces_it() {
    let message = Message::text("").with_property("x", 1).with_property("usr.x", "a").with_property("mqps.Ret", true);
    assert_eq!(message.descriptor().properties.len(), 2);
    assert_eq!(message.property("x"), Some(&"a".into()));
    assert_eq!(message.property("MQIsRetained"), Some(&true.into()));
    assert_eq!(message.property("X"), None);
}

#[test]
fn the_written_form_reads_back() {
    for text in ["a=b:c=d", "a=", "a:null=null", "a:boolean=true", "a:bytes=00ff", "a:int8=-128", "a:double=1e300"] {
        assert_eq!(text.parse::<Property>().unwrap().to_string(), text);
    }
    assert_eq!("k:int=5".parse(), Ok(Property::new("k", 5)));
    for (text, reason) in [("a", 2442), ("=1", 2513), ("a:int8=128", 2472), ("a:bytes=f", 2472), ("a:date=1", 2473)] {
        assert_eq!(text.parse::<Property>().unwrap_err().reason, reason, "{text}");
    }
}
