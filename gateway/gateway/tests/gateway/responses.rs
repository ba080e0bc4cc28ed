//! What reaches a client from a function that behaves, and from one that does not.

use crate::rig::{Client, GET, Instance, Rig, TIMEOUT, fields};
use sure_channel::{Body, Reason};

const HEAD: &str = "HEAD / HTTP/1.1\r\nHost: app.a.test\r\n\r\n";
const OLD_GET: &str = "GET / HTTP/1.0\r\nHost: app.a.test\r\nConnection: keep-alive\r\n\r\n";

fn exchange(request: &str, function: impl FnOnce(&mut Instance)) -> Client {
    let (mut rig, app) = Rig::new();
    let client = rig.connect(request);
    function(&mut rig[app]);
    rig.settle();
    // Dropping the gateway would close the connection.
    std::mem::forget(rig);
    client
}

#[test]
fn a_whole_body_gets_a_length_and_the_function_no_say_in_the_connection() {
    let headers =
        ["a", "1", "Transfer-Encoding", "chunked", "connection", "close, b", "b", "2", "date", "then"];
    let client = exchange(GET, |app| app.respond(200, &headers, "hi", true));
    assert_eq!(client.read_bytes(), b"HTTP/1.1 200 OK\r\na: 1\r\ndate: then\r\ncontent-length: 2\r\n\r\nhi");
    assert!(!client.sees_end());
}

#[test]
fn some_responses_have_no_body() {
    for (request, status, headers, body, expected) in [
        (HEAD, 200, &[][..], "abc", "200 OK\r\ncontent-length: 3"),
        (HEAD, 200, &["content-length", "9"], "", "200 OK\r\ncontent-length: 9"),
        (HEAD, 200, &[], "", "200 OK"),
        (GET, 204, &["content-length", "3"], "abc", "204 No Content"),
        (GET, 304, &["content-length", "9"], "abc", "304 Not Modified\r\ncontent-length: 9"),
    ] {
        let client = exchange(request, |app| app.respond(status, headers, body, true));
        assert_eq!(client.read(), format!("HTTP/1.1 {expected}\r\n\r\n"));
    }
    assert!(exchange(HEAD, |app| app.reset(Reason::Failed)).read().ends_with("\r\n\r\n"));
}

#[test]
fn head_does_not_pull_an_endless_body() {
    let (mut rig, app) = Rig::new();
    let client = rig.connect(HEAD);
    rig[app].respond(200, &[], "and so on", false);
    rig.settle();
    assert_eq!((&*client.read(), client.sees_end()), ("HTTP/1.1 200 OK\r\n\r\n", false));
    assert_eq!(rig[app].request().reset, Some(Reason::Cancelled));
}

#[test]
fn http_1_0_keeps_its_connection_only_with_a_length() {
    let client = exchange(OLD_GET, |app| app.respond(200, &[], "hi", true));
    assert_eq!(client.read(), "HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: keep-alive\r\n\r\nhi");
    assert!(!client.sees_end());

    let client = exchange(OLD_GET, |app| {
        app.respond(200, &[], "h", false);
        app.send("i", true);
    });
    assert_eq!(client.read(), "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nhi");
    assert!(client.sees_end() && !client.line.borrow().aborted);
}

#[test]
fn a_bad_head_becomes_502() {
    for (status, headers) in [
        (101, &[][..]),
        (600, &[]),
        (200, &["a", "b\r\nset-cookie: c"]),
        (200, &["a: b\r\nc", "d"]),
        (200, &["", "b"]),
        (200, &["odd"]),
        (200, &["content-length", "3"]),
        (200, &["content-length", "two"]),
        (200, &["content-length", "2", "Content-Length", "2"]),
    ] {
        let text = exchange(GET, |app| app.respond(status, headers, "hi", true)).read();
        assert!(text.starts_with("HTTP/1.1 502 ") && !text.contains("cookie"), "{headers:?}: {text}");
    }
}

#[test]
fn a_function_is_held_to_its_length() {
    for (rest, end) in [("b", true), ("bcHTTP/1.1 200 OK", false)] {
        let client = exchange(GET, |app| {
            app.respond(200, &["content-length", "3"], "a", false);
            app.send(rest, end);
        });
        assert_eq!(
            (&*client.read(), client.sees_end()),
            ("HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\na", true)
        );
    }
}

#[test]
fn a_failure_in_the_middle_shows_as_a_cut() {
    let endings: [fn(&mut Instance); 2] = [
        |app| app.reset(Reason::Failed),
        |app| app.endpoint.finish(app.last(), &fields(&["a", "\r\n"])).unwrap(),
    ];
    for ending in endings {
        let client = exchange(GET, |app| {
            app.respond(200, &[], "a", false);
            ending(app);
        });
        assert!(client.read().ends_with("\r\n\r\n1\r\na\r\n") && client.sees_end());
    }
    let client = exchange(OLD_GET, |app| {
        app.endpoint.respond(app.last(), 200, &[], Body::EMPTY, false).unwrap();
        app.reset(Reason::Failed);
    });
    assert!(client.line.borrow().aborted);
}

#[test]
fn a_failure_before_the_response_has_a_status_and_keeps_the_connection() {
    assert_eq!(exchange(GET, |app| app.reset(Reason::Denied)).status(), Some(403));

    let (mut rig, app) = Rig::new();
    let client = rig.connect(GET);
    rig.pass(TIMEOUT - 1);
    assert_eq!(client.status(), None);
    rig.pass(1);
    assert_eq!(client.status(), Some(504));

    client.write(GET);
    rig.settle();
    rig.kill(app);
    assert_eq!((client.status(), client.sees_end()), (Some(502), false));
}
