import base64
import os
import re
import stat

import grpc
import polars as pl
import pytest

from aislemap import errors
from aislemap.client.jobs import JobsClient
from aislemap.client.labeler import LabelerClient
from aislemap.rpc import access
from aislemap.settings import Settings
from aislemap.v1 import common_pb2
from aislemap.v1 import labeler_pb2 as pb
from aislemap.v1.labeler_pb2_grpc import LabelerServiceStub
from aislemap_app.frontends.certificates import Authority, identity_files

GET = pb.GetLabelRequest(store="jd", item_id="1")


@pytest.fixture
def certs(cli, tmp_path):
    cli("certs", tmp_path / "certs")
    return tmp_path / "certs"


def holding(server, folder):
    return Settings(environment={**os.environ, **server.env, "AISLEMAP_TLS_FOLDER": str(folder)})


def test_plain_text_stays_on_loopback(cli):
    # Both refusals come before any socket is opened.
    assert "needs mutual TLS" in cli("serve", "labeler", "--host", "0.0.0.0", "--port", 0, status=2).stderr
    with pytest.raises(errors.RefusedError, match="needs mutual TLS"):
        LabelerClient(Settings(environment={**os.environ, "AISLEMAP_ENDPOINTS_ALL": "labeler.invalid:7070"}))


def test_only_our_authoritys_valid_certificates_are_let_in(gated, certs, tmp_path, plain_channel):
    server = gated("--tls", certs / "labeler")
    ours, trusted = Authority(certs), (certs / "ca.crt").read_bytes()

    def outcome(key=None, certificate=None):
        credentials = grpc.ssl_channel_credentials(trusted, key, certificate)
        with grpc.secure_channel(server.endpoint, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
            return LabelerServiceStub(channel).GetLabel.future(GET, timeout=30).code()

    assert outcome(*ours.issue("ann", "reader", 1)[1:]) == grpc.StatusCode.OK
    assert outcome() == grpc.StatusCode.UNAVAILABLE
    assert outcome(*Authority(tmp_path / "other").issue("ann", "admin", 1)[1:]) == grpc.StatusCode.UNAVAILABLE
    assert outcome(*ours.issue("ann", "admin", -0.01)[1:]) == grpc.StatusCode.UNAVAILABLE
    assert outcome(*ours.issue("ann", "sales", 1)[1:]) == grpc.StatusCode.PERMISSION_DENIED
    assert LabelerServiceStub(plain_channel(server.endpoint)).GetLabel.future(GET).code() == grpc.StatusCode.UNAVAILABLE


def test_a_callers_certificate_cannot_pass_for_a_servers(gated, certs):
    server = gated("--tls", certs / "reader")
    with pytest.raises(errors.UnavailableError):
        LabelerClient(holding(server, certs / "admin")).stores()


def test_roles_and_the_audit_name(gated, certs, cli, home):
    cli("certs", certs, "--caller", "billing=writer")
    server = gated("--tls", certs / "labeler")
    reader, billing = holding(server, certs / "reader"), holding(server, certs / "billing")
    assert LabelerClient(reader).look_up("jd", pl.Series(["1"]))["category"][0] == "reader"
    with pytest.raises(errors.RefusedError, match="RelabelItems needs the writer role, which reader lacks"):
        LabelerClient(reader).relabel([])
    job = LabelerClient(billing)._stub.ImportCatalog(pb.ImportCatalogRequest()).job
    with pytest.raises(errors.RefusedError):
        JobsClient(reader, "labeler").cancel(job.id)
    (home / "open").touch()
    *_, ended = JobsClient(billing, "labeler").watch(job.id)
    assert pb.ItemLabel.FromString(ended.result.value).category == ended.caller == "billing"
    assert not JobsClient(reader, "labeler").get(job.id).HasField("result")


def test_an_rpc_without_a_role_is_closed_even_to_an_admin():
    token = access.current_call.set(access.Call("Forgotten", 0, access.Caller("root", common_pb2.ROLE_ADMIN)))
    with pytest.raises(errors.RefusedError, match="names no role"):
        access.require(common_pb2.ROLE_UNSPECIFIED)
    access.current_call.reset(token)


def test_renewal_keeps_the_authority_and_the_key(cli, certs, home, tmp_path):
    def key_in_secrets():
        return base64.b64decode(re.search(r"pseudonym.key: (\S+)", (certs / "secrets.yaml").read_text())[1])

    authority, certificate = (certs / "ca.crt").read_bytes(), (certs / "driver" / "tls.crt").read_bytes()
    cli("certs", certs, env={"AISLEMAP_HOME": str(tmp_path / "another home")})
    assert (certs / "ca.crt").read_bytes() == authority and (certs / "driver" / "tls.crt").read_bytes() != certificate
    assert key_in_secrets() == (home / "pseudonym.key").read_bytes()
    assert {stat.S_IMODE(path.stat().st_mode) for path in certs.rglob("*") if path.is_file()} == {0o600}
    (tmp_path / "new.key").write_bytes(os.urandom(32))
    assert "is not the key" in cli("certs", certs, "--key", tmp_path / "new.key", status=2).stderr
    assert "NAME=ROLE" in cli("certs", certs, "--caller", "../up=admin", status=2).stderr
    (certs / "ca.key").unlink()
    assert "restore it" in cli("certs", certs, status=1).stderr


def test_unusable_tls_files_are_named(cli, tmp_path):
    files = identity_files(Authority(tmp_path / "ca").issue("labeler", "writer", 1, ["localhost"]))
    for name, content in (files | {"tls.key": b"not a key"}).items():
        (tmp_path / name).write_bytes(content)
    assert "cannot use the TLS files" in cli("serve", "labeler", "--port", 0, "--tls", tmp_path, status=2).stderr


def test_a_server_does_not_start_on_an_expired_certificate(cli, certs, tmp_path):
    for name, content in identity_files(Authority(certs).issue("labeler", "writer", -0.01, ["localhost"])).items():
        (tmp_path / name).write_bytes(content)
    assert "certificate expired" in cli("serve", "labeler", "--port", 0, "--tls", tmp_path, status=1).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's connection")
def test_without_tls_another_user_is_refused(gated, plain_channel):
    server = gated()
    assert LabelerServiceStub(plain_channel(server.endpoint)).GetLabel(GET).label.label_id == "001"
    os.seteuid(65534)  # a socket belongs to the user who made it
    try:
        with grpc.insecure_channel(server.endpoint, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            code = LabelerServiceStub(channel).GetLabel.future(GET, timeout=30).code()
    finally:
        os.seteuid(0)
    assert code == grpc.StatusCode.PERMISSION_DENIED


@pytest.mark.parametrize(("before", "after"), [(0o755, 0o700), (0o2775, 0o2770)])
def test_a_home_made_beforehand_is_closed(settings, home, before, after):
    home.mkdir()
    home.chmod(before)
    settings.folder("events")
    assert stat.S_IMODE(home.stat().st_mode) == after


def test_a_folder_of_all_users_is_no_home(settings, home):
    home.mkdir()
    home.chmod(0o1777)
    with pytest.raises(errors.BadInputError, match="shared by all users"):
        settings.folder("events")
    assert stat.S_IMODE(home.stat().st_mode) == 0o1777
