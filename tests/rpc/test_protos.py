import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import MethodOptions

from aislemap.v1 import common_pb2

REPOSITORY = Path(__file__).parents[2]
PROTOS = sorted((REPOSITORY / "protos" / "aislemap" / "v1").glob("*.proto"))
BUF = REPOSITORY / ".tools" / "node" / "node_modules" / ".bin" / "buf"


def methods():
    files = [importlib.import_module(f"aislemap.v1.{proto.stem}_pb2").DESCRIPTOR for proto in PROTOS]
    return [method for file in files for service in file.services_by_name.values() for method in service.methods]


def test_the_committed_stubs_are_what_the_protos_give(tmp_path):
    settings = [f"STUBS={tmp_path}", f"BIN={Path(sys.executable).parent}"]
    subprocess.run(["make", "--silent", "protos", *settings], cwd=REPOSITORY, check=True)
    fresh, committed = (
        {path.name: path.read_text() for path in (folder / "aislemap" / "v1").glob("*_pb2*")}
        for folder in (tmp_path, REPOSITORY)
    )
    assert len(fresh) == 4 * len(PROTOS)
    assert not {name for name in fresh | committed if fresh.get(name) != committed.get(name)}, "run `make protos`"


def test_every_rpc_names_a_role_and_every_job_takes_a_request_id():
    for method in methods():
        options = method.GetOptions()
        assert options.Extensions[common_pb2.role], method.full_name
        if "job" in method.output_type.fields_by_name and method.containing_service.name != "JobService":
            assert "request_id" in method.input_type.fields_by_name, method.full_name
            assert options.idempotency_level != MethodOptions.NO_SIDE_EFFECTS, method.full_name


def test_the_manual_names_every_service():
    page = (REPOSITORY / "docs" / "api.md").read_text(encoding="utf-8")
    assert {method.containing_service.name for method in methods()} <= set(re.findall(r"\w+Service", page))


@pytest.mark.infra
def test_buf_finds_no_fault_and_no_breaking_change(tmp_path):
    def buf(folder, *arguments):
        return subprocess.run([BUF, *arguments], cwd=folder, capture_output=True, text=True)

    against = ["breaking", "--against", REPOSITORY / "protos" / "baseline.binpb"]
    for arguments in (["lint"], against):
        assert (done := buf(REPOSITORY, *arguments)).returncode == 0, done.stdout + done.stderr

    shutil.copytree(REPOSITORY / "protos", tmp_path / "protos")
    shutil.copy(REPOSITORY / "buf.yaml", tmp_path)
    changed = tmp_path / "protos" / "aislemap" / "v1" / "common.proto"
    changed.write_text(changed.read_text().replace("string message = 2;", "string message = 3;"))
    assert "Failure" in buf(tmp_path, *against).stdout
