"""Under a double, a client loads its certificates only if it connects, and then verifies as it always would."""

import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import anthropic
import anyio
import certifi
import httpx
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from mockclaude import CheckFailed, MockClaude
from mockclaude.adapters import relay
from tests.support import OLD_SDK, Upstream, ask, http_library

OURS, STRANGER = trustme.CA(), trustme.CA()
libraries = pytest.mark.parametrize("library", dict.fromkeys([httpx, http_library]), ids=lambda each: each.__name__)


@pytest.fixture
def serve():
    """Starts an upstream that speaks TLS, with a certificate from that authority for that name."""

    def start(authority, name="127.0.0.1"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        upstream = Upstream()
        upstream.server.socket = context.wrap_socket(upstream.server.socket, server_side=True)
        upstream.url = upstream.url.replace("http:", "https:")
        return servers.enter_context(upstream)

    with ExitStack() as servers:
        yield start


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    """SSL_CERT_FILE, which trusts OURS, and which the process has loaded before."""
    path = tmp_path / "bundle.pem"
    OURS.cert_pem.write_to_path(path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    with MockClaude():
        httpx.Client()
    return path


def is_loaded(context):
    return ssl.SSLContext.cert_store_stats(context)["x509"] > 0


def context_of(client):
    return client._transport._pool._ssl_context


@contextmanager
def refused(library, reason):
    """Under trio, only the error's cause gives the reason."""
    with pytest.raises(library.TransportError) as caught:
        yield
    error = caught.value
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    assert reason in str(error)


def get(client, server, backend=None):
    async def send():
        async with client:
            return await client.get(server.url)

    server.answers.append((200, {}, [b"Hello."]))
    if backend:
        return anyio.run(send, backend=backend).text
    return client.get(server.url).text


@libraries
@pytest.mark.parametrize("backend", [None, "asyncio", "trio"])
@pytest.mark.parametrize("outlives", [False, True])
def test_a_client_verifies_another_host_with_the_settings_that_it_was_built_with(
    library, backend, outlives, bundle, serve, monkeypatch, tmp_path
):
    with ExitStack() as double:
        double.enter_context(MockClaude())
        clients = [library.AsyncClient() if backend else library.Client() for _ in range(3)]
        assert not any(is_loaded(context_of(client)) for client in clients)
        bundle.unlink()
        STRANGER.cert_pem.write_to_path(tmp_path / "other.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "other.pem"))
        if outlives:
            double.close()

        assert get(clients[0], serve(OURS), backend) == "Hello."
        assert not is_loaded(context_of(clients[1]))
        with refused(library, "CERTIFICATE_VERIFY_FAILED"):
            get(clients[1], serve(STRANGER), backend)
        with refused(library, "mismatch"):
            get(clients[2], serve(OURS, "other.test"), backend)


@libraries
def test_a_client_that_ignores_the_environment_still_does(library, bundle, serve):
    with MockClaude():
        clients = [library.Client(trust_env=False) for _ in range(2)]
    with refused(library, "CERTIFICATE_VERIFY_FAILED"):
        get(clients[1], serve(OURS))


@libraries
def test_the_context_is_a_real_one_that_can_be_changed_for_its_client_alone(library, bundle, serve):
    with MockClaude():
        changed, other = library.Client(), library.Client()
        assert type(context_of(changed)) is ssl.SSLContext
        STRANGER.configure_trust(context_of(changed))
    assert get(changed, serve(STRANGER)) == get(changed, serve(OURS)) == "Hello."
    with refused(library, "CERTIFICATE_VERIFY_FAILED"):
        get(other, serve(STRANGER))


@libraries
def test_a_bundle_that_has_gone_bad_fails_as_the_client_is_built(library, bundle):
    with MockClaude():
        bundle.write_text("No certificate.")
        for _ in range(2):
            with pytest.raises(ssl.SSLError):
                library.Client()
        bundle.unlink()
        if library is http_library and not OLD_SDK:  # an old httpx falls back on certifi's bundle
            with pytest.raises(FileNotFoundError):
                library.Client()


def test_the_users_own_context_is_loaded_at_once(bundle, claude):
    assert is_loaded(ssl.create_default_context(cafile=bundle))


def test_threads_that_connect_at_once_all_find_the_certificates(bundle):
    bundle.write_bytes(Path(certifi.where()).read_bytes())
    with MockClaude():
        first, second = httpx.create_ssl_context(), httpx.create_ssl_context()
    assert not is_loaded(second)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: second.cert_store_stats(), range(8))) == [first.cert_store_stats()] * 8


def test_a_recording_verifies_its_upstream(bundle, serve, tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "_client", cache(relay._client.__wrapped__))  # a process has one, with its first bundle
    good, bad = serve(OURS), serve(STRANGER)
    good.claude.reply("Live.")
    with MockClaude(cassette=tmp_path / "good.json", record="all", upstream=good.url):
        assert ask(anthropic.Anthropic(api_key="k")).content[-1].text == "Live."
    with (
        pytest.raises(CheckFailed, match="CERTIFICATE_VERIFY_FAILED"),
        MockClaude(cassette=tmp_path / "bad.json", record="all", upstream=bad.url),
        pytest.raises(anthropic.APIError),
    ):
        ask(anthropic.Anthropic(api_key="k", max_retries=0))
    assert not bad.seen


@pytest.fixture
def early_client(bundle):
    return anthropic.Anthropic(api_key="k")


def test_a_client_that_a_fixture_builds_ahead_of_the_double_loads_nothing(early_client, claude):
    claude.reply("Hello.")
    assert ask(early_client).content[-1].text == "Hello."
    assert not is_loaded(context_of(early_client._client))


def test_a_test_with_no_double_is_left_alone(early_client):
    assert is_loaded(context_of(early_client._client))


@pytest.mark.skipif(OLD_SDK, reason="its aiohttp client needs an extra")
def test_the_sdks_aiohttp_client_verifies_too(bundle, serve):
    with MockClaude():
        first, second = anthropic.DefaultAioHttpClient(), anthropic.DefaultAioHttpClient()
    assert not is_loaded(first._transport.ssl_context)
    assert get(first, serve(OURS), "asyncio") == "Hello."
    with refused(http_library, "CERTIFICATE_VERIFY_FAILED"):
        get(second, serve(STRANGER), "asyncio")


_PEMS = [OURS.cert_pem.bytes(), STRANGER.cert_pem.bytes()]
_PARTS = [
    *_PEMS,
    _PEMS[0].replace(b"\n", b"\r\n"),
    _PEMS[1].replace(b" CERTIFICATE", b" TRUSTED CERTIFICATE"),
    _PEMS[1][:200],
    OURS.private_key_pem.bytes(),
    "# Főtanúsítvány\n".encode(),
    b"\xef\xbb\xbf",
    b"# ",
    b"\n",
    b"\0",
]


def test_any_bundle_gives_the_context_that_it_gives_with_no_double(bundle):
    def outcome():
        try:
            context = httpx.create_ssl_context()
        except ssl.SSLError as error:
            return error.reason
        return sorted(context.get_ca_certs(True)), context.cert_store_stats(), context.verify_flags, context.options

    @given(st.lists(st.sampled_from(_PARTS), max_size=4))
    def check(parts):
        bundle.write_bytes(b"".join(parts))
        expected = outcome()
        with MockClaude():
            assert [outcome(), outcome()] == [expected, expected]

    check()
