import grpc
import pytest
import trustme

from clingate import Gate, InvalidRequestError, Reason
from clingate.testing import FakeGate, act


@pytest.fixture
def files(tmp_path):
    authority = trustme.CA()
    client = authority.issue_cert("agent")
    pems = {"ca": authority.cert_pem, "cert": client.cert_chain_pems[0]}
    pems["key"] = client.private_key_pem
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    return authority, {f"tls_{name}": tmp_path / name for name in pems}


def serve(authority, *, mutual):
    server = authority.issue_cert("gate.test")
    pair = server.private_key_pem.bytes(), server.cert_chain_pems[0].bytes()
    roots = authority.cert_pem.bytes() if mutual else None
    return FakeGate(act(), credentials=grpc.ssl_server_credentials([pair], roots, mutual))


def reason(fake, **options):
    with Gate(fake.address, **options) as gate:
        return gate.decide("x").reason


def test_tls_checks_the_server(files):
    authority, paths = files
    with serve(authority, mutual=False) as fake:
        assert reason(fake, tls_ca=paths["tls_ca"], tls_server_name="gate.test") is Reason.CERTIFIED
        assert reason(fake, tls_ca=paths["tls_ca"]) is Reason.GATE_UNAVAILABLE
        assert reason(fake, tls=True, tls_server_name="gate.test") is Reason.GATE_UNAVAILABLE
        assert reason(fake) is Reason.GATE_UNAVAILABLE


def test_mutual_tls_from_arguments_and_from_the_environment(files, monkeypatch):
    authority, paths = files
    monkeypatch.setenv("CLINGATE_TLS_SERVER_NAME", "gate.test")
    with serve(authority, mutual=True) as fake:
        assert reason(fake, **paths) is Reason.CERTIFIED
        monkeypatch.setenv("CLINGATE_TLS_CA", str(paths["tls_ca"]))
        assert reason(fake) is Reason.GATE_UNAVAILABLE
        monkeypatch.setenv("CLINGATE_TLS_CLIENT_CERT", str(paths["tls_cert"]))
        with pytest.raises(InvalidRequestError, match="tls_key"):
            reason(fake)
        monkeypatch.setenv("CLINGATE_TLS_CLIENT_KEY", str(paths["tls_key"]))
        assert reason(fake) is Reason.CERTIFIED
    with FakeGate(act()) as plain:
        assert reason(plain, tls=False) is Reason.CERTIFIED
