//! Clients that are slow, leave or linger, and the gateway's own end.

use crate::rig::{GET, Rig, SECOND, post};
use sure_channel::Reason;
use sure_gateway::limits::{
    DISCARD_TIME, HEAD_TIME, IDLE_TIME, LINGER_TIME, SHED_AFTER, STALL_TIME, UNSENT_BYTES,
};

#[test]
fn a_half_closed_client_gets_its_responses() {
    let (mut rig, app) = Rig::new();
    let client = rig.connect(GET.repeat(2));
    client.change(|line| line.half_closed = true);
    for _ in 0..2 {
        rig.settle();
        rig[app].respond(204, &[], "", true);
    }
    rig.settle();
    assert_eq!(client.read(), "HTTP/1.1 204 No Content\r\n\r\n".repeat(2));
    assert_eq!(rig.gateway.connections(), 0);
}

#[test]
fn a_client_that_leaves_cancels_its_call() {
    let (mut rig, app) = Rig::new();
    for resets in [true, false] {
        rig.connect(GET).change(|line| (line.broken, line.half_closed, line.gone) = (resets, true, true));
        rig.settle();
        assert_eq!((rig[app].request().reset, rig.gateway.connections()), (Some(Reason::Cancelled), 0));
    }
}

#[test]
fn a_head_has_its_time_however_it_trickles() {
    let (mut rig, _) = Rig::new();
    let (silent, slow) = (rig.connect(""), rig.connect("G"));
    for _ in 0..HEAD_TIME / SECOND {
        assert!(!silent.sees_end() && !slow.sees_end());
        slow.write("E");
        rig.pass(SECOND);
    }
    assert_eq!((silent.status(), silent.sees_end()), (None, true));
    assert_eq!((slow.status(), slow.sees_end()), (Some(408), true));
}

#[test]
fn an_idle_connection_is_closed_and_then_nothing_is_due() {
    let (mut rig, _) = Rig::new();
    let client = rig.connect("GET / HTTP/1.1\r\nHost: nobody\r\n\r\n");
    rig.pass(IDLE_TIME - SECOND);
    assert!(!client.sees_end());
    rig.pass(SECOND);
    assert!(client.sees_end());
    rig.pass(SECOND);
    assert_eq!(rig.gateway.prepare_to_sleep(), u64::MAX);
}

#[test]
fn a_client_that_stops_sending_is_given_up() {
    let (mut rig, app) = Rig::new();
    let client = rig.connect(post(9));
    for _ in 0..2 {
        rig.pass(STALL_TIME - SECOND);
        client.write("a");
    }
    rig.pass(STALL_TIME - SECOND);
    assert_eq!(client.status(), None);
    rig.pass(SECOND);
    assert_eq!((client.status(), rig[app].request().reset), (Some(408), Some(Reason::Cancelled)));
}

#[test]
fn a_client_that_stops_reading_is_given_up() {
    let (mut rig, app) = Rig::new();
    let client = rig.connect(GET);
    client.change(|line| line.stalled = true);
    rig.pass(STALL_TIME);
    rig[app].respond(200, &[], "a", false);
    rig.pass(STALL_TIME - SECOND);
    rig[app].send("b", false);
    assert!(!client.sees_end());
    rig.pass(SECOND);
    assert!(client.line.borrow().aborted);
    assert_eq!(rig[app].request().reset, Some(Reason::Cancelled));
}

#[test]
fn with_too_much_unsent_the_longest_stalled_are_given_up() {
    let (mut rig, app) = Rig::new();
    let clients = [0, 3, 3, 3, 3].map(|tenths| {
        let client = rig.connect(GET);
        client.change(|line| line.ballast = UNSENT_BYTES / 10 * tenths);
        rig.pass(SECOND);
        client
    });
    assert_eq!(clients.map(|client| client.sees_end()), [false, true, true, false, false]);
    assert_eq!(rig[app].seen.values().filter(|seen| seen.reset.is_some()).count(), 2);
}

#[test]
fn a_refused_client_is_heard_out_but_not_for_ever() {
    let (mut rig, _) = Rig::new();
    let (talker, silent) = (rig.connect("\0"), rig.connect("\0"));
    let uploader = rig.connect("PUT / HTTP/1.1\r\nHost: nobody\r\nContent-Length: 999\r\n\r\n");
    assert_eq!((talker.status(), talker.sees_end(), uploader.status()), (Some(400), true, Some(404)));
    for second in 0..DISCARD_TIME / SECOND {
        assert_eq!(silent.line.borrow().closed, second * SECOND >= LINGER_TIME);
        assert!(!talker.line.borrow().closed && !uploader.sees_end());
        talker.write("more");
        uploader.write("more");
        rig.pass(SECOND);
    }
    assert!(talker.line.borrow().closed && uploader.sees_end());
}

#[test]
fn only_connections_that_have_long_had_no_request_are_shed() {
    let (mut rig, _) = Rig::new();
    let (idle, slow, busy) = (rig.connect(""), rig.connect("GET"), rig.connect(GET));
    rig.pass(SHED_AFTER);
    let new = rig.connect("");
    rig.gateway.shed(rig.now);
    assert_eq!([idle, slow, busy, new].map(|client| client.sees_end()), [true, true, false, false]);
}

#[test]
fn draining_finishes_the_requests_in_flight() {
    let (mut rig, app) = Rig::new();
    let (idle, busy) = (rig.connect(""), rig.connect(GET));
    rig.gateway.drain();
    rig.wake();
    assert!(idle.sees_end() && !busy.sees_end() && !rig.gateway.is_drained());
    rig[app].respond(204, &[], "", true);
    rig.settle();
    assert_eq!(busy.read(), "HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n");
    assert!(rig.gateway.is_drained());
}
