"""HTTP at ingress: routing, headers, connections, and what is refused."""

import socket
from email.utils import parsedate_to_datetime

import pytest

from harness import Node, build, service
from harness.raw_client import RawClient, chunk, head

PROBE = "probe.default.localhost"


def probe(name, **options):
    return service(name, image="dev.local/probe", **options)


@pytest.fixture(scope="module")
def node():
    build("apps/probe")
    with Node(probe("probe"), probe("hidden", cluster_local=True)) as node:
        yield node


def served_by(node, host):
    response = node.request(host, "/anything")
    return response.json()["env"]["K_SERVICE"] if response.status == 200 else response.status


@pytest.mark.parametrize("host", [PROBE, f"{PROBE}:1", "Probe.DEFAULT.LocalHost", f"{PROBE}.:8080"])
def test_a_host_may_have_any_port_and_case(node, host):
    assert served_by(node, host) == "probe"


@pytest.mark.parametrize(
    "host", ["localhost", "nobody.default.localhost", "probe.other.localhost", "probe.default", f"x.{PROBE}"]
)
def test_an_unknown_host_gets_404(node, host):
    response = node.request(host)
    assert (response.status, response.text) == (404, "no service answers at this host\n")
    assert response.headers.get_content_type() == "text/plain"


def test_a_cluster_local_service_answers_only_functions(node):
    assert served_by(node, "hidden.default.localhost") == 404
    assert node.request(PROBE, "/call/hidden/anything").json()["env"]["K_SERVICE"] == "hidden"


def test_the_default_route_takes_the_hosts_that_name_no_service():
    build("apps/probe")
    services = probe("front"), probe("blog"), probe("hidden", cluster_local=True)
    with Node(*services, args=["--default-route", "default/front"]) as node:
        for host in ["localhost:8080", "127.0.0.1", "[::1]:80", "nobody.default.localhost"]:
            assert served_by(node, host) == "front"
        assert served_by(node, "blog.default.localhost") == "blog"
        for rest in ["", ".default", ".default.localhost", ".default.svc", ".default.svc.cluster.local"]:
            assert served_by(node, f"hidden{rest}") == 404


def test_an_absolute_target_outranks_host(node):
    with RawClient(node, head("nobody", f"http://{PROBE}/anything")) as client:
        assert client.response().json()["path"] == "/anything"


def test_a_function_learns_of_its_client_and_not_of_the_connection(node):
    sent = {"Accept": "x/y", "Connection": "Secret", "Secret": "1", "TE": "trailers", "Sure-Caller": "a.b"}
    response = node.request(PROBE, "/anything", headers=sent)
    seen = response.json()["headers"]
    assert seen["accept"] == "x/y"
    assert not response.json()["caller"]
    assert not {"connection", "secret", "te", "sure-caller"} & seen.keys()
    assert seen["forwarded"] == f"for=127.0.0.1;host={PROBE};proto=http"
    assert [seen[f"x-forwarded-{name}"] for name in ["for", "host", "proto"]] == ["127.0.0.1", PROBE, "http"]
    assert parsedate_to_datetime(response.headers["date"]).year >= 2025


def test_what_earlier_proxies_said_is_kept(node):
    sent = {"Forwarded": "for=192.0.2.1", "X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "https"}
    seen = node.request(PROBE, "/anything", headers=sent).json()["headers"]
    assert seen["forwarded"].startswith("for=192.0.2.1, for=127.0.0.1;")
    assert (seen["x-forwarded-for"], seen["x-forwarded-proto"]) == ("192.0.2.1, 127.0.0.1", "https")


def test_a_connection_is_kept_until_the_client_asks_to_close(node):
    with RawClient(node) as client:
        for host, status in [(PROBE, 200), ("nobody", 404), (PROBE, 200)]:
            client.send(head(host))
            assert client.response().status == status
        client.send(head(PROBE, "/anything", "Connection: close"))
        assert client.response().headers["connection"] == "close"
        assert client.is_at_end()


def test_pipelined_requests_are_answered_in_order(node):
    bodies = [b"body %d" % number for number in range(200)]
    echoes = [head(PROBE, "/echo", f"Content-Length: {len(body)}", method="POST") + body for body in bodies]
    with RawClient(node, head(PROBE, "/delay/50") + b"".join(echoes)) as client:
        assert client.response().json()["path"] == "/delay/50"
        assert [client.response().body for _ in bodies] == bodies


def test_a_request_may_arrive_a_byte_at_a_time(node):
    request = head(PROBE, "/echo", "Transfer-Encoding: chunked", method="POST")
    with RawClient(node) as client:
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in request + b"5;note=1\r\nhello\r\n0\r\nSum: 5\r\n\r\n":
            client.send(bytes([byte]))
        assert client.response().body == b"hello"


def test_http_1_0_gets_no_chunks(node):
    with RawClient(node, head(PROBE, "/drip?chunks=3&ms=1", version="1.0")) as client:
        response = client.response()
    assert "transfer-encoding" not in response.headers
    assert response.body == node.request(PROBE, "/drip?chunks=3&ms=1").body != b""


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("HEAD", "/anything", 200),
        ("HEAD", "/drip?chunks=1000000&ms=1000", 200),
        ("GET", "/status/204", 204),
        ("GET", "/status/304", 304),
    ],
)
def test_a_response_without_a_body_ends_with_its_head(node, method, path, status):
    with RawClient(node, head(PROBE, path, method=method) + head(PROBE, "/status/418")) as client:
        assert client.response_head().status == status
        assert client.response().status == 418


def test_head_tells_the_length(node):
    assert int(node.request(PROBE, "/anything", method="HEAD").headers["content-length"]) > 0
    assert node.request(PROBE, f"/bytes/{1 << 40}", method="HEAD").headers["content-length"] == str(1 << 40)


def test_expect_100_continue(node):
    lines = "Expect: 100-continue", "Content-Length: 5"
    with RawClient(node, head(PROBE, "/echo", *lines, method="PUT")) as client:
        assert client.response_head().status == 100
        client.send(b"hello")
        assert client.response().body == b"hello"
    with RawClient(node, head("nobody", "/echo", *lines, method="PUT")) as client:
        assert client.response().status == 404
        assert client.is_at_end()


def test_a_half_closed_client_gets_its_responses(node):
    with RawClient(node, head(PROBE, "/delay/50") + head(PROBE, "/bytes/300000")) as client:
        client.socket.shutdown(socket.SHUT_WR)
        assert client.response().status == 200
        assert len(client.response().body) == 300_000
        assert client.is_at_end()


def post(*lines):
    return head(PROBE, "/delay/60000", *lines, method="POST")


REFUSED = {
    "two lengths": (400, post("Content-Length: 1", "Content-Length: 2") + b"ab"),
    "length and chunks": (400, post("Content-Length: 5", "Transfer-Encoding: chunked") + chunk(b"")),
    "signed length": (400, post("Content-Length: +1") + b"a"),
    "bad chunk size": (400, post("Transfer-Encoding: chunked") + b"zz\r\n"),
    "overlong chunk": (400, post("Transfer-Encoding: chunked") + b"1\r\nab\r\n"),
    "bare line feed": (400, head(PROBE).replace(b"\r", b"")),
    "no host": (400, b"GET / HTTP/1.1\r\n\r\n"),
    "two hosts": (400, post(f"Host: {PROBE}")),
    "markup": (400, head("<script>")),
    "TLS": (400, b"\x16\x03\x01\x02\x00"),
    "unknown expectation": (417, post("Expect: miracles")),
    "long head": (431, post("Cookie: " + "x" * (30 << 10))),
    "many headers": (431, post(*["A: b"] * 256)),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_http_is_refused_and_nothing_after_it_is_served(node, case):
    status, request = REFUSED[case]
    with RawClient(node, request + head(PROBE)) as client:
        response = client.response()
        assert (response.status, response.headers["connection"]) == (status, "close")
        assert response.body and b"<" not in response.body
        assert client.is_at_end()


def test_the_longest_head_reaches_a_function_and_its_callee(node):
    cookie = "x" * ((30 << 10) - len(head(PROBE, "/call/hidden/anything", "Cookie: ")))
    with RawClient(node, head(PROBE, "/call/hidden/anything", f"Cookie: {cookie}")) as client:
        assert client.response().json()["headers"]["cookie"] == cookie


@pytest.mark.parametrize(
    ("host", "line", "status"), [("nobody", "A: b", 404), (PROBE, "bad header", 400), (PROBE, "A: b", 413)]
)
def test_an_early_response_reaches_a_client_that_first_sends_all(node, host, line, status):
    body = bytes(16 << 20)
    request = head(host, "/status/413", line, f"Content-Length: {len(body)}", method="POST")
    with RawClient(node, request + body) as client:
        assert client.response().status == status
