//! What reaches a function from a client, and how the two bodies flow.

use crate::rig::{GET, Rig, TIMEOUT, fields, pattern, post};
use sure_channel::Reason;
use sure_gateway::limits;

#[test]
fn a_head_loses_what_concerns_the_connection_and_gains_this_hop() {
    let (mut rig, app) = Rig::new();
    rig.connect(
        "GET /p?q HTTP/1.1\r\nHost: App.A.test:80\r\nAccept: */*\r\nConnection: Secret\r\nSecret: 1\r\nTE: trailers\r\n\
         Upgrade: h2c\r\nKeep-Alive: 1\r\nSure-Caller: x.a\r\nExpect: 100-continue\r\nForwarded: for=one\r\n\
         X-Forwarded-For: 1.1.1.1\r\nX-Forwarded-For: 2.2.2.2\r\nX-Forwarded-Proto: https\r\n\r\n",
    );
    let seen = rig[app].request();
    let expected = [
        "GET App.A.test:80 /p?q",
        "accept: */*",
        "x-forwarded-proto: https",
        "forwarded: for=one, for=192.0.2.7;host=\"App.A.test:80\";proto=http",
        "x-forwarded-for: 1.1.1.1, 2.2.2.2, 192.0.2.7",
        "x-forwarded-host: App.A.test:80",
    ];
    assert_eq!(seen.request(), expected);
    assert_eq!((&*seen.caller, seen.deadline, seen.ended), ("", TIMEOUT, true));
}

#[test]
fn chunks_and_trailers_flow_both_ways_at_once() {
    let (mut rig, app) = Rig::new();
    let client =
        rig.connect("POST / HTTP/1.1\r\nHost: app.a.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n");
    rig[app].respond(200, &["trailer", "sum"], "AB", false);
    rig.settle();
    assert_eq!(
        client.read(),
        "HTTP/1.1 200 OK\r\ntrailer: sum\r\ntransfer-encoding: chunked\r\n\r\n2\r\nAB\r\n"
    );

    client.write("1\r\nc\r\n0\r\nSum: 3\r\nSure-Caller: x.a\r\nX-Forwarded-For: 1.1.1.1\r\n\r\n");
    rig.settle();
    let seen = rig[app].request();
    assert_eq!((&*seen.body, &seen.trailers, seen.ended), (&b"abc"[..], &fields(&["sum", "3"]), true));

    let stream = rig[app].last();
    rig[app].endpoint.finish(stream, &fields(&["sum", "2", "content-length", "9"])).unwrap();
    rig.settle();
    assert_eq!(client.read(), "0\r\nsum: 2\r\n\r\n");
    assert!(!client.sees_end());
}

#[test]
fn a_large_body_goes_by_descriptor_and_only_as_fast_as_the_function_reads() {
    let (mut rig, app) = Rig::new();
    let body = pattern(5 << 20);
    rig[app].reads = false;
    let client = rig.connect([post(body.len()).as_bytes(), &body].concat());
    assert_eq!(client.line.borrow().incoming.len(), body.len() - limits::REPLAY_BYTES);

    // Being held back is not the client's fault.
    rig.pass(2 * limits::STALL_TIME);
    rig[app].reads = true;
    rig.settle();
    let seen = rig[app].request();
    assert!(seen.ended && seen.body == body && seen.buffers.len() >= 79);
    assert!(rig.all_buffers_are_free());
}

#[test]
fn a_client_that_does_not_read_holds_back_the_function_and_no_buffer() {
    let (mut rig, app) = Rig::new();
    let body = pattern(8 << 20);
    let client = rig.connect(GET);
    client.change(|line| line.stalled = true);
    let stream = rig[app].last();
    rig[app].respond(200, &["content-length", &body.len().to_string()], "", false);
    rig[app].pour(stream, &body);
    rig.settle();
    assert_eq!(rig[app].poured(stream), sure_abi::MAX_CHUNK);
    assert!(rig.all_buffers_are_free());

    client.change(|line| line.stalled = false);
    rig.settle();
    assert!(client.read_bytes().ends_with(&body));
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let (mut rig, app) = Rig::new();
    let unknown = "POST / HTTP/1.1\r\nHost: nobody\r\nContent-Length: 3\r\n\r\nGET";
    let client = rig.connect(format!("{}one{unknown}{GET}", post(3)));
    assert_eq!((rig[app].requests.len(), client.read()), (1, String::new()));
    for status in [201, 202] {
        rig[app].respond(status, &[], "", true);
        rig.settle();
    }
    let text = client.read();
    let statuses: Vec<_> = text.split("HTTP/1.1 ").skip(1).map(|response| &response[..3]).collect();
    assert_eq!(statuses, ["201", "404", "202"]);
}

#[test]
fn a_client_that_pipelines_and_never_reads_is_not_read_either() {
    let (mut rig, _) = Rig::new();
    let client = rig.connect("");
    client.change(|line| line.stalled = true);
    client.write("GET / HTTP/1.1\r\nHost: nobody\r\n\r\n".repeat(10_000));
    rig.settle();
    assert!(client.line.borrow().unsent.len() < limits::PIPELINE_UNSENT_BYTES + 1024);
    client.change(|line| line.stalled = false);
    rig.settle();
    assert_eq!(client.read().matches("404 Not Found").count(), 10_000);
}

#[test]
fn after_an_early_response_the_request_goes_on_until_it_is_unwanted() {
    let (mut rig, app) = Rig::new();
    let client = rig.connect(post(6) + "ab");
    rig[app].respond(413, &[], "", true);
    client.write("cd");
    rig.settle();
    assert_eq!((client.status(), &*rig[app].request().body), (Some(413), &b"abcd"[..]));

    rig[app].reset(Reason::Cancelled);
    rig.settle();
    client.write(format!("ef{GET}"));
    rig.settle();
    assert_eq!((rig[app].requests.len(), client.read()), (2, String::new()));
}

#[test]
fn continue_is_sent_only_if_the_request_has_somewhere_to_go() {
    let (mut rig, _) = Rig::new();
    let head =
        |host| format!("PUT / HTTP/1.1\r\nHost: {host}\r\nExpect: 100-Continue\r\nContent-Length: 1\r\n\r\n");
    assert_eq!(rig.connect(head("app.a.test")).read(), "HTTP/1.1 100 Continue\r\n\r\n");
    let refused = rig.connect(head("nobody"));
    assert_eq!((refused.status(), refused.sees_end()), (Some(404), true));
    assert_eq!(rig.connect(head("app.a.test").replace("1.1", "1.0")).read(), "");
}

#[test]
fn a_body_that_goes_wrong_cancels_its_call() {
    let (mut rig, app) = Rig::new();
    let chunked =
        rig.connect("POST / HTTP/1.1\r\nHost: app.a.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na");
    let short = rig.connect(post(2) + "a");
    chunked.write("a");
    short.change(|line| line.half_closed = true);
    rig.settle();
    for (client, stream) in [chunked, short].iter().zip(&rig[app].requests) {
        let seen = &rig[app].seen[stream];
        assert_eq!((client.status(), client.sees_end()), (Some(400), true));
        assert_eq!((seen.ended, seen.reset), (false, Some(Reason::Cancelled)));
    }
}
