import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2_grpc

from clingate import AccessDeniedError, Gate, Reason
from clingate.v1 import gate_pb2 as pb


@pytest.fixture
def pem(tmp_path):
    ours, theirs = trustme.CA(), trustme.CA()
    blobs = {"ca": ours.cert_pem}
    for name, authority in {"server": ours, "client": ours, "stranger": theirs}.items():
        issued = authority.issue_cert("127.0.0.1")
        blobs |= {name: issued.cert_chain_pems[0], f"{name}_key": issued.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(tmp_path / name)
    return lambda name: tmp_path / name


def admitted(address, **options):
    with Gate(address, timeout=10, **options) as gate:
        return gate.decide("A dry cough.").reason is not Reason.GATE_UNAVAILABLE


def test_a_token_guards_everything_but_health(serve, connect, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfopen-sesame\r\n")
    gate = serve("--token-file", tmp_path / "token")
    assert admitted(gate.address, token="open-sesame")
    for token in (None, "open", "open-sesame!"):
        with pytest.raises(AccessDeniedError):
            admitted(gate.address, token=token)
    channel = connect(gate.address)
    calls = [
        gate.stub.Info.future(pb.InfoRequest()),
        gate.stub.DecideStream(iter([pb.DecideStreamRequest()])),
        reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter([])),
    ]
    assert {call.code() for call in calls} == {grpc.StatusCode.UNAUTHENTICATED}
    assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
    assert "open-sesame" not in gate.log.read_text()


def test_tls(serve, pem):
    address = serve("--tls-cert", pem("server"), "--tls-key", pem("server_key")).address
    assert admitted(address, tls_ca=pem("ca"))
    assert not admitted(address)


def test_mutual_tls(serve, pem):
    address = serve(
        CLINGATE_TLS_CERT=str(pem("server")),
        CLINGATE_TLS_KEY=str(pem("server_key")),
        CLINGATE_TLS_CLIENT_CA=str(pem("ca")),
    ).address
    trust = {"tls_ca": pem("ca")}
    assert admitted(address, **trust, tls_cert=pem("client"), tls_key=pem("client_key"))
    assert not admitted(address, **trust, tls_cert=pem("stranger"), tls_key=pem("stranger_key"))
    assert not admitted(address, **trust)


def test_security_that_is_half_set_up_stops_the_start(cli, pem):
    pem("empty").write_text("\n")
    for flags, named in [
        (["--tls-cert", pem("server")], "--tls-key"),
        (["--tls-client-ca", pem("ca")], "--tls-cert"),
        (["--tls-cert", pem("server"), "--tls-key", pem("client_key")], "matching pair"),
        (["--token-file", pem("empty")], "not empty"),
    ]:
        result = cli("serve", "--listen=127.0.0.1:0", *flags)
        assert (result.returncode, named in result.stderr) == (1, True), result.stderr


@pytest.mark.slow
def test_listening_beyond_loopback_needs_authentication_or_the_flag(cli, pem):
    def start(*flags, listen="0.0.0.0:0", **env):
        return cli("serve", "--listen", listen, "--stop-with-stdin", *flags, **env)

    tls = "--tls-cert", pem("server"), "--tls-key", pem("server_key")
    for refused in (start(), start(listen="[::]:0"), start(*tls), start(CLINGATE_TOKEN="")):
        assert (refused.returncode, "--allow-unauthenticated" in refused.stderr) == (1, True)
    for allowed in (start("--allow-unauthenticated"), start(CLINGATE_TOKEN="open-sesame")):
        assert (allowed.returncode, "unencrypted" in allowed.stderr) == (0, True)
